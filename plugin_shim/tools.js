// Registers what a model sees: the tools, the prompt section and the subagent provider.

/** @import { Calls } from './calls.js' */
/** @import { Config, Context, Execution, SubagentRequest, SubagentResult, SubagentRun } from './dsh.js' */
/** @import { findEventAppender } from './versions.js' */
import { randomUUID } from 'node:crypto'
import { messageOf, warn } from './faults.js'
import manifest from './manifest.json' with { type: 'json' }

/** @param {string} text */
const blocks = (text) => [{ type: 'text', text }]

/**
 * The manifest with this config's tool name and skills. A bad config still gets tools, which say what is wrong.
 * @param {Config} config
 * @returns {typeof manifest & { providerName: string }}
 */
export function fillManifest({ providerName, agents }) {
  const { defaults, providerNamePattern } = manifest
  const isValid = typeof providerName === 'string' && new RegExp(providerNamePattern).test(providerName)
  const name = isValid ? providerName : defaults.providerName
  const declared = Array.isArray(agents) ? agents.flatMap((agent) => Object.keys(agent?.skills ?? {})) : []
  const skills = declared.length > 0 ? [...new Set(declared)].sort() : defaults.skills
  const text = JSON.stringify(manifest).replaceAll('$TOOL', name)
  return { ...JSON.parse(text, (_, value) => (value === '$SKILLS' ? skills : value)), providerName: name }
}

/**
 * @param {Context} ctx
 * @param {Calls} calls
 * @param {typeof manifest.tools[number]} tool
 * @param {Awaited<ReturnType<typeof findEventAppender>>} appendEvent
 */
export function registerTool(ctx, calls, { id, concurrent, returns, ...declaration }, appendEvent) {
  ctx.tools.register({
    ...declaration,
    isConcurrencySafe: () => concurrent,
    output: {
      schema: returns,
      render: (/** @type {unknown} */ _, /** @type {{ text: string }} */ value) => blocks(value.text),
    },
    async execute(/** @type {unknown} */ args, /** @type {Execution} */ execution) {
      const { text, value, stopReason, events = [] } = await calls.run(id, args, execution)
      try {
        for (const { type, data } of events)
          execution.agent && appendEvent?.(execution.agent.session, type, data)
      } catch (error) {
        warn(`A SAGE event was not added to the session: ${messageOf(error)}`)
      }
      if (stopReason !== 'completed') throw new Error(text)
      return { ...value, text }
    },
  })
}

/**
 * @param {Context} ctx
 * @param {Calls} calls
 * @param {string} name
 */
export function registerProvider(ctx, calls, name) {
  const lacks = ['agentOptions', 'agentPreset', 'outputSchema', 'depthLimit', 'toolFilter', 'persona']
  ctx.subagents.registerProvider({
    name,
    inheritsParentContext: false,
    capabilities: Object.fromEntries(lacks.map((capability) => [capability, false])),
    /** @type {(request: SubagentRequest) => Promise<SubagentRun>} */
    async start({ label, prompt, cwd, parent, signal }) {
      const disposed = new AbortController()
      const execution = { name, agent: parent, signal: AbortSignal.any([signal, disposed.signal]) }
      const args = { label, cwd, prompt: prompt.map(({ type, text }) => ({ type, text })) }
      const admitted = Promise.withResolvers()
      const answer = calls.run('provider', args, execution, () => admitted.resolve(undefined))
      await Promise.race([admitted.promise, answer])
      const result = answer.then(
        ({ stopReason = 'completed', text, value }) => ({ ...ending(stopReason, text), structured: value }),
        (error) => ending(error.code === 'PLUGIN_DISPOSED' ? 'aborted' : 'error', messageOf(error)),
      )
      const dispose = async () => {
        disposed.abort()
        await result
      }
      return { id: randomUUID(), result, dispose }
    },
  })
}

/**
 * dsh takes a diagnostic to mean failure, even of a run that it stopped itself.
 * @param {string} stopReason
 * @param {string} text
 * @returns {SubagentResult}
 */
function ending(stopReason, text) {
  const failed = stopReason !== 'completed' && stopReason !== 'aborted'
  return { stopReason, output: blocks(text), ...(failed && { diagnostic: text.split('\n', 1)[0] }) }
}
