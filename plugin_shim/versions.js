// Every difference between dsh's versions, each found by testing for the feature.

/** @import { Agent, Context, JobHandle, Jobs, Services, Session, SubagentRun } from './dsh.js' */
import { AsyncLocalStorage } from 'node:async_hooks'
import { randomUUID } from 'node:crypto'

const UNREAD_OUTPUT_CHARS = 32_000

/**
 * dsh's packages resolve only from inside a profile, and not from a plugin that was linked into one.
 * @param {string} name
 */
const importFromDsh = (name) => import(`@deepseek-ai/${name}`).catch(() => ({}))

/**
 * 0.1 names a job's owner by its agent, and 0.2 by the agent's id.
 * @param {Jobs} jobs
 * @param {Agent} agent
 */
export const jobOwner = (jobs, agent) => (jobs.events ? agent.id : agent)

/**
 * 0.1 numbers the jobs of each kind from 1 at every start, so after a restart `baro-2` would be another run.
 * There each run is a kind of its own. 0.2's ids are random.
 * @param {Jobs} jobs
 * @param {string} key
 */
export const jobKind = (jobs, key) => (jobs.events ? 'baro' : `baro-${key.slice(0, 8)}`)

/**
 * Null if it cannot be told. The projection is missing under a preset that has no plan mode, and 0.2.2
 * deprecates this way of reading it. The session's log is what it is computed from.
 * @param {Context} ctx
 * @param {Session} session
 */
export function isPlanning(ctx, session) {
  const projected = ctx.get('sessionProjections')?.stateOf?.(session, 'plan')
  if (projected) return projected.active ?? null
  const events = session.snapshotEvents?.()
  const change = events?.findLast(({ type }) => type === 'plan/mode')
  return change ? (change.data.active ?? null) : events ? false : null
}

/**
 * 0.2 gives a job a handle to push output to. 0.1 gives none, and pulls.
 * @param {JobHandle | undefined} handle
 * @returns {JobHandle & { readOutput(): string }}
 */
export function jobOutput(handle) {
  let unread = ''
  return {
    append(text) {
      if (handle) handle.append(text)
      else unread = (unread + text).slice(-UNREAD_OUTPUT_CHARS).toWellFormed()
    },
    updateProgress: (line) => handle?.updateProgress(line),
    readOutput() {
      const text = unread
      unread = ''
      return text
    },
  }
}

/**
 * Only 0.2 lets a session move out of the directory that it began in.
 * @param {Context} ctx
 * @param {Session} session
 */
export const directoryOf = (ctx, session) => ctx.get('workingDirectory')?.get(session) ?? session.header.cwd

/**
 * A namespace that takes any value. 0.2 has none to give: it would rewrite the user's profile.
 * @param {Services['settings']} settings
 * @param {string} namespace
 */
export async function registerNamespace(settings, namespace) {
  const schema = settings.register && (await importFromDsh('schemastery')).default
  return schema ? settings.register?.(namespace, schema.dict(schema.any())) : undefined
}

/**
 * Without plugin records, an event of ours would leave the session impossible to resume.
 * @returns {Promise<((session: Session, type: string, data: unknown) => void) | undefined>}
 */
export async function findEventAppender() {
  const { appendPluginRecord } = await importFromDsh('dsh-session')
  return appendPluginRecord && ((session, type, data) => appendPluginRecord(session, `plugin:${type}`, data))
}

/**
 * The prompt section that holds the deployment's persona, and that a child's own shadows.
 * @param {Context} ctx
 */
export function personaSection(ctx) {
  const split = ctx.systemPrompt.getSectionOrder('DEPLOYMENT_PERSONA_PREFIX') !== undefined
  return { name: split ? 'deployment:persona-prefix' : 'deployment:persona', order: 0 }
}

/** @type {AsyncLocalStorage<symbol>} */
const starting = new AsyncLocalStorage()

/**
 * Starts a child, and calls `prepare` with its agent before its first request.
 * 0.2 lets the caller choose the child's id. On 0.1 the child is known by the call that it is created in.
 * @param {Context} ctx
 * @param {{ provider: string, label: string, signal: AbortSignal, request: { parent: Agent } }} spec
 * @param {(agent: Agent) => void} prepare
 * @returns {Promise<Omit<SubagentRun, 'id'>>}
 */
export async function startChild(ctx, spec, prepare) {
  const childId = randomUUID()
  const thisCall = Symbol()
  const stopListening = ctx.on('agent/created', ({ agent }) => {
    const isOurs = starting.getStore() === thisCall && agent.session.header.parentSession === parentId
    if (agent.id === childId || isOurs) prepare(agent)
  })
  const { provider, label, signal, request } = spec
  const parentId = request.parent.id
  try {
    // 0.2.1 reads the request from its own field, and 0.2.2 from the top.
    return await (ctx.subagents.startActivation?.({ ...request, ...spec, childId, delivery: 'caller' }) ??
      starting.run(thisCall, () => ctx.subagents.start(provider, { ...request, label, signal })))
  } finally {
    stopListening()
  }
}
