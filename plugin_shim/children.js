// The dsh children of one orchestration. The daemon says which to start, and judges what they return.

/** @import { Agent, Context, Fault } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { RunChild, ToolFilter } from './wire/RunChild.js' */
import { messageOf, warn } from './faults.js'
import { personaSection, startChild } from './versions.js'

// How a child answers, and how it reaches its other tools in code mode.
const PLUMBING = ['structured_output', 'run_code']

/**
 * 0.2 ignores a request's filter, and `restrict` misses the tools that the web profile gives each agent.
 * Those are left out of the prompt, and a guard refuses them.
 * @param {Agent} child
 * @param {Agent} parent
 * @param {ToolFilter} filter
 */
function filterTools({ ctx }, parent, { allow, deny = [] }) {
  const { tools } = ctx
  /** @param {{ name: string }} tool */
  const isAllowed = ({ name }) =>
    PLUMBING.includes(name) || ((allow?.includes(name) ?? true) && !deny.includes(name))
  tools.guard((tool) => (isAllowed(tool) ? undefined : `${tool.name} is not among this agent's tools`))
  ctx.on('system-prompt/assemble', async (_assembly, _context, next) => {
    const assembly = await next()
    // From 0.2.2 an assembly has no tools, and the guard is all there is for those that `restrict` misses.
    return assembly.tools ? { ...assembly, tools: assembly.tools.filter(isAllowed) } : assembly
  })
  /** @param {string} name */
  const canRestrict = (name) => {
    try {
      tools.restrict({ deny: [name] })()
      return true
    } catch (error) {
      if (tools.get(name, parent)) return false
      throw error
    }
  }
  tools.restrict({ allow: allow?.filter(canRestrict), deny: deny.filter(canRestrict) })
}

/**
 * dsh expands `{{name}}` in a section's text, but not in a variable's value.
 * @param {Agent} child
 * @param {string} persona
 */
function setPersona({ ctx }, persona) {
  ctx.systemPrompt.variable('sage_persona', () => persona)
  ctx.systemPrompt.section({ ...personaSection(ctx), text: '{{sage_persona}}' })
}

/** @param {unknown} error */
function describeError(error) {
  const { message, code, status, failure } = /** @type {Fault} */ (Object(error))
  return { message: message ?? messageOf(error), code: code?.toString(), status: failure?.status ?? status }
}

export class Children {
  #ctx
  #link
  #parent
  /** @type {Map<string, { result: Promise<object>, stop: AbortController }>} */
  #started = new Map()

  /**
   * @param {Context} ctx
   * @param {Link} link
   * @param {Agent | undefined} parent
   */
  constructor(ctx, link, parent) {
    this.#ctx = ctx
    this.#link = link
    this.#parent = parent
  }

  /**
   * A restarted daemon asks again for each child that it has no result of, and gets the same child.
   * @param {RunChild} child
   */
  run(child) {
    if (!this.#parent) throw new Error('The call has no agent to be the parent.')
    if (!this.#started.has(child.childKey)) {
      const stop = new AbortController()
      this.#started.set(child.childKey, { result: this.#run(child, this.#parent, stop.signal), stop })
    }
    return this.#started.get(child.childKey)?.result
  }

  /** @param {string} childKey */
  stop(childKey) {
    this.#started.get(childKey)?.stop.abort()
  }

  stopAll() {
    for (const childKey of this.#started.keys()) this.stop(childKey)
    return Promise.allSettled([...this.#started.values()].map(({ result }) => result))
  }

  /**
   * @param {RunChild} child
   * @param {Agent} parent
   * @param {AbortSignal} signal
   */
  async #run(child, parent, signal) {
    const { childKey, label, provider, model, maxDepth, outputSchema, toolFilter, persona } = child
    const began = performance.now()
    const usage = { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 }
    /** @type {{ id?: string, error?: unknown }} */
    const seen = {}
    const listeners = [
      this.#ctx.on('agent/error', ({ agent, error }) => {
        if (agent.id === seen.id) seen.error = error
      }),
      this.#ctx.on('session/event', (session, { type, data }) => {
        if (session.id !== seen.id || type !== 'assistant/message') return
        for (const name of /** @type {(keyof typeof usage)[]} */ (Object.keys(usage))) {
          usage[name] += data.usage?.[name] ?? 0
        }
        this.#link.notify('sage.usage', { childKey, usage })
      }),
    ]
    const agentOptions =
      provider || model ? { ...(provider && { provider }), ...(model && { model }) } : undefined
    const prompt = [{ type: 'text', text: child.prompt }]
    const request = { parent, prompt, maxDepth, outputSchema, ...(agentOptions && { agentOptions }) }
    let run
    try {
      run = await startChild(
        this.#ctx,
        { provider: child.subagentProvider, label, signal, request },
        (agent) => {
          seen.id = agent.id
          if (toolFilter) filterTools(agent, parent, toolFilter)
          if (persona) setPersona(agent, persona)
        },
      )
      if (!seen.id && (toolFilter || persona)) {
        throw new Error(`A toolFilter or persona cannot be applied to children of ${child.subagentProvider}.`)
      }
      // On 0.2 the signal only covers the start.
      const dispose = run.dispose.bind(run)
      if (signal.aborted) await dispose()
      signal.addEventListener('abort', () => dispose().catch(warn))
      const { stopReason, structured, output, diagnostic } = await run.result
      const error = seen.error ?? diagnostic
      return {
        stopReason,
        structured,
        text: output.map((block) => block.text ?? '').join('\n'),
        error: error ? describeError(error) : undefined,
        usage,
        elapsedMs: performance.now() - began,
      }
    } catch (error) {
      const stopReason = signal.aborted ? 'aborted' : 'error'
      return { stopReason, started: Boolean(run && seen.id), error: describeError(error), usage }
    } finally {
      for (const stopListening of listeners) stopListening()
      await run?.dispose().catch(warn)
    }
  }
}
