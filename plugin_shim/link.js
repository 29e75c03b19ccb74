// JSON-RPC with the daemon. A request outlives its connection: it is sent again on the next one.

/** @import { Socket } from 'node:net' */
/** @import { Launcher } from './launch.js' */
/** @import { Attach } from './wire/Attach.js' */
import { messageOf, SidecarError, warn } from './faults.js'

const FIRST_RETRY_MS = 100
const LONGEST_RETRY_MS = 3000

/**
 * @typedef {object} Peer
 * @property {() => Attach} greeting The params of `dsh.attach`, the first request on each connection.
 * @property {() => boolean} needsDaemon Whether a lost daemon is to be started again, with no request open.
 * @property {(error: SidecarError) => void} onDown
 * @property {Record<string, (params: never) => unknown>} methods What the daemon may call.
 *
 * @typedef {{ line: string, sent: boolean, resolve(result: unknown): void, reject(error: unknown): void }} Pending
 */

/**
 * JSON.stringify escapes only the surrogates that stand alone, and the daemon would refuse those.
 * @param {object} message
 */
function encode(message) {
  const json = JSON.stringify({ jsonrpc: '2.0', ...message })
  return `${json.replace(/\\(?:ud[89a-f]..|.)/g, (found) => (found.length > 2 ? '\ufffd' : found))}\n`
}

export class Link {
  #launcher
  #peer
  #maxRequestBytes
  /** @type {Map<number, Pending>} */
  #pending = new Map()
  /** @type {Socket | undefined} */
  #socket
  /** @type {NodeJS.Timeout | undefined} */
  #retry
  #retryMs = FIRST_RETRY_MS
  #onPong = () => {}
  #lastId = 0
  #connecting = false
  #closed = false

  /**
   * @param {Launcher} launcher
   * @param {Peer} peer
   * @param {number} maxRequestBytes
   */
  constructor(launcher, peer, maxRequestBytes) {
    this.#launcher = launcher
    this.#peer = peer
    this.#maxRequestBytes = maxRequestBytes
  }

  /**
   * Starts the daemon if need be. Once the daemon has been sent the request, only its answer ends the wait.
   * @template [Result=unknown]
   * @param {string} method
   * @param {object} params
   * @returns {Promise<Result>}
   */
  request(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new SidecarError('PLUGIN_DISPOSED', 'The plugin has been unloaded.')
      const id = ++this.#lastId
      const line = encode({ id, method, params })
      if (Buffer.byteLength(line) > this.#maxRequestBytes) {
        throw new SidecarError(
          'INVALID_REQUEST',
          `The call is over ${this.#maxRequestBytes} bytes. Shorten it.`,
        )
      }
      this.#pending.set(id, { line, sent: Boolean(this.#socket), resolve, reject })
      if (this.#socket) this.#socket.write(line)
      else this.#connect()
    })
  }

  /**
   * For news that the next greeting would repeat, or that can be missed.
   * @param {string} method
   * @param {object} params
   */
  notify(method, params) {
    this.#socket?.write(encode({ method, params }))
  }

  /**
   * Calls `onAnswer` when the daemon at the other end answers. It never starts one.
   * @param {() => void} onAnswer
   */
  ping(onAnswer) {
    this.#onPong = onAnswer
    this.#socket?.write(encode({ id: 'ping', method: 'hello', params: {} }))
  }

  close() {
    this.#closed = true
    clearTimeout(this.#retry)
    this.#socket?.destroySoon()
    for (const { reject } of this.#pending.values()) {
      reject(new SidecarError('PLUGIN_DISPOSED', 'The plugin was unloaded before the daemon answered.'))
    }
    this.#pending.clear()
  }

  #connect() {
    if (this.#connecting || this.#closed) return
    this.#connecting = true
    clearTimeout(this.#retry)
    const mayStart = this.#pending.size > 0 || this.#peer.needsDaemon()
    this.#launcher
      .connect(mayStart)
      .finally(() => {
        this.#connecting = false
      })
      .then(
        (socket) => this.#adopt(socket),
        (error) => this.#missed(error, mayStart),
      )
      .catch(warn)
  }

  /**
   * @param {SidecarError} error
   * @param {boolean} triedToStart
   */
  #missed(error, triedToStart) {
    for (const [id, request] of triedToStart ? this.#pending : []) {
      if (request.sent) continue
      this.#pending.delete(id)
      request.reject(error)
    }
    if (this.#closed) return
    if (!triedToStart && this.#pending.size > 0) return this.#connect()
    this.#peer.onDown(error)
    this.#connectLater()
  }

  #connectLater() {
    if (this.#closed) return
    this.#retry = setTimeout(() => this.#connect(), this.#retryMs)
    this.#retryMs = Math.min(this.#retryMs * 2, LONGEST_RETRY_MS)
  }

  /** @param {Socket} socket */
  #adopt(socket) {
    if (this.#closed) return void socket.destroy()
    let partial = ''
    socket.setEncoding('utf8')
    socket.on('data', (chunk) => {
      const lines = String(chunk).split('\n')
      lines[0] = partial + lines[0]
      partial = lines.pop() ?? ''
      for (const line of lines) this.#receive(socket, line).catch(warn)
    })
    socket.on('error', () => socket.destroy())
    socket.on('close', () => {
      this.#socket = undefined
      this.#connectLater()
    })
    this.#socket = socket
    socket.write(encode({ id: 'attach', method: 'dsh.attach', params: this.#peer.greeting() }))
    for (const request of this.#pending.values()) {
      request.sent = true
      socket.write(request.line)
    }
  }

  /**
   * @param {Socket} socket
   * @param {string} line
   */
  async #receive(socket, line) {
    const { id, method, params, result, error } = JSON.parse(line)
    if (method) return this.#serve(socket, id, method, params)
    if (id === 'ping') return this.#onPong()
    const fault = error && new SidecarError(error.data.code, error.message)
    const request = this.#pending.get(id)
    this.#pending.delete(id)
    if (fault) return (request?.reject ?? warn)(fault)
    if (id === 'attach') this.#retryMs = FIRST_RETRY_MS
    request?.resolve(result)
  }

  /**
   * @param {Socket} socket The answer is of use only to the daemon that asked.
   * @param {unknown} id
   * @param {string} method
   * @param {unknown} params
   */
  async #serve(socket, id, method, params) {
    let answer
    try {
      answer = { result: (await this.#peer.methods[method](/** @type {never} */ (params))) ?? {} }
    } catch (error) {
      if (id === undefined) throw error
      answer = { error: { code: -32000, message: messageOf(error), data: { code: 'DSH_REFUSED' } } }
    }
    if (id !== undefined && socket.writable) socket.write(encode({ id, ...answer }))
  }
}
