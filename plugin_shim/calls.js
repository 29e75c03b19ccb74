// A tool call or a delegation, from dsh's request until the daemon knows that its answer arrived.

/** @import { Agent, Context, Execution } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { CallResult, RunChild } from './wire.js' */
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { Children } from './children.js'
import { warn } from './faults.js'
import { describeAudience, describeSession, lineageOf } from './sessions.js'

/**
 * @typedef {object} Call
 * @property {Execution} execution
 * @property {AbortController} stop
 * @property {Children} children
 * @property {() => void} onStart
 * @property {Promise<string>} [approval] Kept, so that a restarted daemon does not ask the person again.
 * @property {Promise<unknown>} [ended]
 */

export class Calls {
  #ctx
  #link
  /** @type {Map<string, Call>} */
  #open = new Map()

  /**
   * @param {Context} ctx
   * @param {Link} link
   */
  constructor(ctx, link) {
    this.#ctx = ctx
    this.#link = link
  }

  get ids() {
    return [...this.#open.keys()]
  }

  /**
   * @param {string} tool
   * @param {unknown} args
   * @param {Execution} execution
   * @param {() => void} onStart Called once the daemon has admitted a run.
   */
  run(tool, args, execution, onStart = () => {}) {
    const callId = randomUUID()
    const stop = new AbortController()
    const signal = AbortSignal.any([execution.signal, stop.signal])
    const children = new Children(this.#ctx, this.#link, execution.agent)
    /** @type {Call} */
    const call = { execution: { ...execution, signal }, stop, children, onStart }
    this.#open.set(callId, call)
    const result = this.#exchange(callId, tool, args, call)
    call.ended = result
      .catch(() => undefined)
      .then(async (answer) => {
        if (answer?.settles) await this.#untilRecorded(call.execution)
        await this.#acknowledge(callId, answer?.settles)
      })
      .catch(warn)
    return result
  }

  /** @param {{ callId: string }} params */
  started({ callId }) {
    this.#open.get(callId)?.onStart()
  }

  /** @param {{ callId: string, sessionId: string, reason: string }} params */
  async approve({ callId, sessionId, reason }) {
    const call = this.#find(callId)
    const { name, agent, callId: toolCallId, signal } = call.execution
    const asker = this.#ctx.agents.get(sessionId)
    // dsh shows the question beside the tool call, which a parent's conversation does not hold.
    const beside = asker === agent && toolCallId ? { callId: toolCallId } : {}
    call.approval ??= this.#ctx
      .get('approval')
      ?.request({ agent: asker, toolName: name, reason, signal, ...beside })
    return { outcome: (await call.approval) ?? 'unavailable' }
  }

  /** @param {RunChild} child */
  runChild(child) {
    return this.#find(child.requestId).children.run(child)
  }

  /** @param {{ childKey: string }} params */
  stopChild({ childKey }) {
    for (const { children } of this.#open.values()) children.stop(childKey)
  }

  cancelAll() {
    const calls = [...this.#open.values()]
    for (const call of calls) call.stop.abort()
    return Promise.all(calls.map((call) => call.ended))
  }

  /**
   * @param {string} callId
   * @param {string} tool
   * @param {unknown} args
   * @param {Call} call
   * @returns {Promise<CallResult>}
   */
  async #exchange(callId, tool, args, { execution: { agent, signal }, children }) {
    signal.throwIfAborted()
    const lineage = lineageOf(this.#ctx, agent).map((each) => describeSession(this.#ctx, each))
    const params = { callId, tool, arguments: args, lineage, audience: describeAudience(this.#ctx) }
    /** @type {Promise<CallResult>} */
    const answer = this.#link.request('dsh.call', params)
    const answered = new AbortController()
    const cancelled = once(signal, 'abort', { signal: answered.signal }).then(() =>
      this.#link.request('dsh.cancel', { callId }),
    )
    try {
      // A cancel that cannot reach the daemon ends the wait, with the reason.
      return await Promise.race([answer, cancelled.then(() => answer)])
    } finally {
      answered.abort()
      await children.stopAll()
    }
  }

  /**
   * dsh holds a tool's result back until the calls before it in the step have ended. A crash would lose it.
   * @param {Execution} execution
   */
  async #untilRecorded({ agent, callId, signal }) {
    if (!callId || signal.aborted) return
    const recorded = new AbortController()
    const stopListening = this.#ctx.on('session/event', (session, { type }) => {
      if (session.id === agent?.id && type === 'step/end') recorded.abort()
    })
    await once(AbortSignal.any([signal, recorded.signal]), 'abort')
    stopListening()
  }

  /**
   * @param {string} callId
   * @param {string | null | undefined} settles
   */
  async #acknowledge(callId, settles) {
    try {
      if (settles) await this.#link.request('dsh.received', { callId, settles })
      else this.#link.notify('dsh.received', { callId })
    } finally {
      this.#open.delete(callId)
    }
  }

  /** @param {string} callId */
  #find(callId) {
    const call = this.#open.get(callId)
    if (!call) throw new Error('The tool call has ended.')
    return call
  }
}
