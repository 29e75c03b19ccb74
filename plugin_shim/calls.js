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
 * @property {(reason: Error) => void} abandon
 * @property {Promise<void>} ended
 * @property {Promise<string>} [approval] Kept, so that a restarted daemon does not ask the person again.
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

  /** Whether each open call has been cancelled. */
  get states() {
    return Object.fromEntries([...this.#open].map(([id, call]) => [id, call.execution.signal.aborted]))
  }

  /**
   * @param {string} tool
   * @param {unknown} args
   * @param {Execution} execution
   * @param {() => void} onStart Called once the daemon has admitted a run.
   * @returns {Promise<CallResult>}
   */
  async run(tool, args, execution, onStart = () => {}) {
    execution.signal.throwIfAborted()
    const callId = randomUUID()
    const lineage = lineageOf(this.#ctx, execution.agent).map((each) => describeSession(this.#ctx, each))
    const params = { callId, tool, arguments: args, lineage, audience: describeAudience(this.#ctx) }
    /** @type {Promise<CallResult>} */
    const answer = this.#link.request('dsh.call', params)

    const stop = new AbortController()
    const signal = AbortSignal.any([execution.signal, stop.signal])
    const cancel = () => this.#link.notify('dsh.cancel', { callId })
    signal.addEventListener('abort', cancel)
    const { promise: abandoned, reject: abandon } = Promise.withResolvers()
    const children = new Children(this.#ctx, this.#link, execution.agent)
    const ended = this.#acknowledge(callId, answer).catch(warn)
    this.#open.set(callId, { execution: { ...execution, signal }, stop, children, onStart, abandon, ended })
    try {
      return await Promise.race([answer, abandoned])
    } finally {
      signal.removeEventListener('abort', cancel)
      await children.stopAll()
    }
  }

  /**
   * A cancelled call does not wait for a daemon that cannot be started. The next daemon is still told.
   * @param {Error} reason
   */
  abandonCancelled(reason) {
    for (const call of this.#open.values()) if (call.execution.signal.aborted) call.abandon(reason)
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
   * @param {Promise<CallResult>} answer
   */
  async #acknowledge(callId, answer) {
    const settles = (await answer.catch(() => undefined))?.settles
    try {
      if (!settles) return this.#link.notify('dsh.received', { callId })
      await this.#untilRecorded(this.#find(callId).execution)
      await this.#link.request('dsh.received', { callId, settles })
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
