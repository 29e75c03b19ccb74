// The panel's traffic with the host half: the document comes in, and actions go out.

/** @import { Page, PanelDocument, Routes } from './types.js' */

import { BLANK_DOCUMENT, NAMESPACE } from './document.js'

const ROUTE = 'api/dsh-sidecar'
const RETRY_MS = 3000
const SUSPICIOUS_SILENCE_MS = 20_000

/**
 * Rejects with an error whose message is fit to show, and whose cause is the daemon's code.
 * @template {keyof Routes} Name
 * @param {Name} name
 * @param {Routes[Name]['params']} params
 * @returns {Promise<Routes[Name]['result']>}
 */
export async function ask(name, params) {
  const response = await fetch(`${ROUTE}.${name}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(params),
  })
  const answer = await response.json().catch(() => ({ message: `HTTP ${response.status}` }))
  if (answer.ok) return answer.result
  throw new Error(answer.message, { cause: answer.code })
}

/** The newest document, as a store that React can subscribe to. */
export class Feed {
  #page
  /** @type {PanelDocument} */
  #document = BLANK_DOCUMENT
  /** @type {Set<() => void>} */
  #listeners = new Set()
  #attempt = new AbortController()
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer

  /** @param {Page} page */
  constructor(page) {
    this.#page = page
  }

  current = () => this.#document

  /** @param {() => void} listener */
  subscribe = (listener) => {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  /** Follows the document until the returned function is called. */
  follow() {
    const unsubscribe = this.#page.connection.state.subscribe(this.#restart)
    document.addEventListener('visibilitychange', this.#restart)
    this.#restart()
    return () => {
      unsubscribe()
      document.removeEventListener('visibilitychange', this.#restart)
      this.#halt()
    }
  }

  #halt() {
    this.#attempt.abort()
    clearTimeout(this.#timer)
  }

  #restart = () => {
    this.#halt()
    this.#attempt = new AbortController()
    // A browser allows six connections to one host: streams held by hidden tabs would starve dsh itself.
    if (document.hidden) return
    const { signal } = this.#attempt
    this.#read(signal).catch(() => {
      if (signal.aborted) return
      this.#halt()
      this.#show({ ...this.#document, daemon: { state: 'cut', problem: null } })
      this.#timer = setTimeout(this.#restart, RETRY_MS)
    })
  }

  /**
   * Settles only by failing.
   * @param {AbortSignal} signal
   */
  async #read(signal) {
    // Listens before asking, so that no write falls between the two.
    const nextWrite = this.#watchWrites(signal)
    const first = await (await fetch(`${ROUTE}.panel`, { signal })).json()
    this.#show(first.document)
    if (first.source === 'stream') return this.#readStream(signal)
    for (;;) {
      // A write that fails makes no event, and would leave a run looking live for ever.
      if (this.#document.runs.some(({ state }) => state !== 'finished')) {
        this.#timer = setTimeout(this.#restart, SUSPICIOUS_SILENCE_MS)
      }
      await nextWrite()
      clearTimeout(this.#timer)
      const { namespaces } = (await this.#page.remote.settings.describe()).value
      signal.throwIfAborted()
      const stored = namespaces.find(({ ns }) => ns === NAMESPACE)
      if (!stored) throw new Error(`the ${NAMESPACE} settings are gone`)
      this.#show(stored.value)
    }
  }

  /**
   * Returns a function that waits for a write. Any number of writes between two calls count as one.
   * @param {AbortSignal} signal
   */
  #watchWrites(signal) {
    /** @type {PromiseWithResolvers<void>} */
    let write = Promise.withResolvers()
    const unlisten = this.#page.remote.$on('settings/document-updated', (namespace) => {
      if (namespace === NAMESPACE) write.resolve()
    })
    signal.addEventListener('abort', unlisten)
    return async () => {
      await write.promise
      write = Promise.withResolvers()
    }
  }

  /** @param {AbortSignal} signal */
  #readStream(signal) {
    return new Promise((_, reject) => {
      const stream = new EventSource(`${ROUTE}.stream`)
      stream.onmessage = (message) => this.#show(JSON.parse(message.data))
      stream.onerror = reject
      signal.addEventListener('abort', () => stream.close())
    })
  }

  /** @param {PanelDocument} newest */
  #show(newest) {
    // Another dsh, with an older plugin, may write to the same settings file.
    this.#document = { ...BLANK_DOCUMENT, ...newest }
    for (const listener of this.#listeners) listener()
  }
}
