// A tool call or a delegation, from dsh's request until the daemon knows that its answer arrived.

/** @import { Agent, Context, Execution } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { AskApproval } from './wire/AskApproval.js' */
/** @import { CallResult, EarlyResult } from './wire/EarlyResult.js' */
/** @import { RunChild } from './wire/RunChild.js' */
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { Children } from './children.js'
import { watchCaller } from './code-mode.js'
import { warn } from './faults.js'
import { describeAudience, describeSession, lineageOf } from './sessions.js'

/**
 * @typedef {object} OpenCall
 * @property {Execution} execution
 * @property {AbortController} stop
 * @property {AbortSignal} cancelled
 * @property {AbortSignal} left
 * @property {Children} children
 * @property {() => void} onStart
 * @property {PromiseWithResolvers<CallResult>} early Settles dsh's side of the call ahead of the daemon's.
 * @property {Promise<void>} ended
 * @property {Promise<string>} [approval] Kept, so that a restarted daemon does not ask the person again.
 */

export class Calls {
  #ctx
  #link
  /** @type {Map<string, OpenCall>} */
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
    return Object.fromEntries([...this.#open].map(([id, call]) => [id, call.cancelled.aborted]))
  }

  get left() {
    return [...this.#open].filter(([, call]) => call.left.aborted).map(([id]) => id)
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
    const { cancelled, left, stopWatching } = watchCaller({ ...execution, signal })
    const children = new Children(this.#ctx, this.#link, execution.agent)
    cancelled.addEventListener('abort', () => this.#link.notify('dsh.cancel', { callId }))
    left.addEventListener('abort', () => this.#link.notify('dsh.leave', { callId }))
    /** @type {OpenCall['early']} */
    const early = Promise.withResolvers()
    const ended = this.#acknowledge(callId, answer).catch(warn)
    const call = { stop, cancelled, left, children, onStart, early, ended }
    this.#open.set(callId, { ...call, execution: { ...execution, signal } })
    const tidied = answer.finally(() => {
      stopWatching()
      return children.stopAll()
    })
    try {
      return await Promise.race([tidied, early.promise])
    } finally {
      if (cancelled.aborted) await children.stopAll()
    }
  }

  /**
   * A caller that has gone does not wait for a daemon that cannot be started. The next daemon is still told.
   * @param {Error} reason
   */
  abandonUnwanted(reason) {
    for (const call of this.#open.values()) if (call.execution.signal.aborted) call.early.reject(reason)
  }

  /** @param {EarlyResult} params */
  answerEarly({ callId, result }) {
    this.#open.get(callId)?.early.resolve(result)
  }

  /** @param {{ callId: string }} params */
  started({ callId }) {
    this.#open.get(callId)?.onStart()
  }

  /** @param {AskApproval} params */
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
    return this.#find(child.requestId ?? '').children.run(child)
  }

  /** @param {{ childKey: string }} params */
  stopChild({ childKey }) {
    for (const { children } of this.#open.values()) children.stop(childKey)
  }

  /** Work whose caller has left goes on, like a background run. */
  cancelAll() {
    const calls = [...this.#open.values()].filter((call) => !call.left.aborted)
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
      const { execution, left } = this.#find(callId)
      const isUnheard = left.aborted && execution.signal.aborted
      if (!settles || isUnheard) return this.#link.notify('dsh.received', { callId })
      await this.#untilRecorded(execution)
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
