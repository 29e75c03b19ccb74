// What dsh knows of a calling session. The daemon's guards decide on these facts.

/** @import { Agent, Context } from './dsh.js' */
/** @import { Session } from './wire/ToolRequest.js' */
import { directoryOf, isPlanning } from './versions.js'

/**
 * The agent and its live ancestors. A child inherits neither plan mode nor the right to ask.
 * @param {Context} ctx
 * @param {Agent | undefined} agent
 * @returns {Agent[]}
 */
export function lineageOf(ctx, agent) {
  if (!agent) return []
  const { origin, parentSession = '' } = agent.session.header
  return [agent, ...lineageOf(ctx, origin === 'subagent' ? ctx.agents.get(parentSession) : undefined)]
}

/**
 * @param {Context} ctx
 * @param {Agent} agent
 * @returns {Session}
 */
export function describeSession(ctx, { id, session }) {
  const sandbox = ctx.get('sandboxPolicy')?.resolve({ session })
  return {
    id,
    cwd: directoryOf(ctx, session),
    workspace: sandbox?.workspaceRoot,
    sandbox: sandbox?.mode,
    planning: isPlanning(ctx, session),
    approval: ctx.get('approval')?.effectivePolicy(session),
    isChild: session.header.origin === 'subagent',
  }
}

/** @param {Context} ctx */
export const describeAudience = (ctx) => ({
  browser: Boolean(ctx.get('connection')),
  approver: ctx.events.dispatch('waterfall', ['approval/request']).length > 0,
})
