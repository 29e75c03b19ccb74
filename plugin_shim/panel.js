// Serves the panel: its files, the daemon's document, what the page fetches on demand, and its buttons.

/** @import { Context, Services } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { Panel } from './wire/Panel.js' */
import { readdirSync, readFileSync } from 'node:fs'
import { extname } from 'node:path'
import { messageOf, SidecarError, warn } from './faults.js'
import { BLANK_DOCUMENT, isBusy, NAMESPACE } from './panel/document.js'
import { registerNamespace } from './versions.js'

const FILES = new URL('panel/', import.meta.url)
const MEDIA_TYPES = new Map([
  ['.js', 'text/javascript; charset=utf-8'],
  ['.css', 'text/css; charset=utf-8'],
])
// The daemon's methods that the page may call, by the name of the route.
const RELAYED = { action: 'dsh.act', inbox: 'dsh.inbox', run: 'run.get', diff: 'run.diff' }
// After this much silence the daemon is asked for a sign of life, and it has as long again to give one.
const QUIET_MS = 6000

/**
 * dsh serves one script for each plugin, so the rest of the browser half needs routes. The files are read now,
 * so that an upgrade on disk never mixes two versions in one page.
 */
function panelFiles() {
  return readdirSync(FILES).flatMap((name) => {
    const mediaType = MEDIA_TYPES.get(extname(name))
    return mediaType ? { name, mediaType, body: readFileSync(new URL(name, FILES), 'utf8') } : []
  })
}

export class PanelFeed {
  #link
  /** @type {Panel} */
  #document = BLANK_DOCUMENT
  /** @type {Set<() => void>} Each is called when the document changes. */
  #followers = new Set()
  #usesSettings = false
  /** @type {NodeJS.Timeout | undefined} */
  #watchdog

  /**
   * @param {Context} ctx
   * @param {Link} link
   */
  constructor(ctx, link) {
    this.#link = link
    ctx.effect(() => () => clearTimeout(this.#watchdog))
    ctx.inject(['settings'], (scope) => {
      this.#mirrorIntoSettings(scope).catch(warn)
    })
    ctx.inject(['connection'], ({ connection }) => {
      /** @type {(name: string, method: string, fetch: (request: Request) => Promise<Response>) => void} */
      const route = (name, method, fetch) => {
        const path = `/api/dsh-sidecar${name}`
        connection.fetch.register({ path, methods: [method], requestBody: 'buffered', fetch })
      }
      for (const { name, mediaType, body } of panelFiles()) {
        const headers = { 'content-type': mediaType, 'cache-control': 'no-store' }
        route(`/panel/${name}`, 'GET', async () => new Response(body, { headers }))
      }
      route('.panel', 'GET', async () =>
        Response.json({ source: this.#usesSettings ? 'settings' : 'stream', document: this.#document }),
      )
      route('.stream', 'GET', async (request) => this.#stream(request.signal))
      for (const [name, method] of Object.entries(RELAYED)) {
        route(`.${name}`, 'POST', (request) => this.#relay(method, request))
      }
    })
  }

  /** @param {Panel} document */
  show(document) {
    clearTimeout(this.#watchdog)
    // An idle daemon is never woken.
    if (isBusy(document) && document.daemon.state === 'up') this.#expectSignOfLife()
    if (JSON.stringify(document) === JSON.stringify(this.#document)) return
    this.#document = document
    for (const follower of this.#followers) follower()
  }

  /** @param {string} problem */
  showDown(problem) {
    this.#showDaemon({ state: 'down', problem })
  }

  /** @param {Panel['daemon']} daemon */
  #showDaemon(daemon) {
    this.show({ ...this.#document, daemon })
  }

  /** A daemon that is stopped or stuck keeps its socket open, and its runs would look live for ever. */
  #expectSignOfLife() {
    clearTimeout(this.#watchdog)
    this.#watchdog = setTimeout(() => {
      this.#link.ping(() => this.#showDaemon({ state: 'up', problem: null }))
      this.#watchdog = setTimeout(
        () => this.#showDaemon({ state: 'silent', problem: null }),
        QUIET_MS,
      ).unref()
    }, QUIET_MS).unref()
  }

  /**
   * Yields the document now and at each change. A slow reader skips to the newest.
   * @param {AbortSignal} signal
   */
  async *#follow(signal) {
    let wake = () => {}
    const follower = () => wake()
    this.#followers.add(follower)
    signal.addEventListener('abort', () => {
      this.#followers.delete(follower)
      wake()
    })
    for (let shown; !signal.aborted; ) {
      if (shown === this.#document) {
        await new Promise((resolve) => {
          wake = () => resolve(undefined)
        })
      } else {
        shown = this.#document
        yield shown
      }
    }
  }

  /** @param {Context & Pick<Services, 'settings'>} scope */
  async #mirrorIntoSettings(scope) {
    const unloaded = new AbortController()
    scope.effect(() => () => unloaded.abort())
    const section = await registerNamespace(scope.settings, NAMESPACE)
    if (!section) return
    this.#usesSettings = true
    for await (const document of this.#follow(unloaded.signal)) {
      // Another dsh may be showing the same file, and this one has nothing to say yet.
      if (document.daemon.state === 'connecting') continue
      try {
        // `update` would merge, and keep the runs that have left the document.
        await section.replace(document)
        this.#usesSettings = true
      } catch (error) {
        this.#usesSettings = false
        if (!unloaded.signal.aborted) warn(`The panel's state was not saved: ${messageOf(error)}`)
      }
    }
  }

  /** @param {AbortSignal} pageClosed */
  #stream(pageClosed) {
    const cancelled = new AbortController()
    const documents = this.#follow(AbortSignal.any([pageClosed, cancelled.signal]))
    const body = new ReadableStream(
      {
        async pull(controller) {
          const { value } = await documents.next()
          if (value) controller.enqueue(Buffer.from(`data: ${JSON.stringify(value)}\n\n`))
          else if (!cancelled.signal.aborted) controller.close()
        },
        cancel: () => cancelled.abort(),
      },
      { highWaterMark: 0 },
    )
    return new Response(body, {
      headers: { 'content-type': 'text/event-stream', 'cache-control': 'no-store' },
    })
  }

  /**
   * @param {string} method
   * @param {Request} request
   */
  async #relay(method, request) {
    if (this.#document.daemon.state === 'up') this.#expectSignOfLife()
    try {
      return Response.json({ ok: true, result: await this.#link.request(method, await request.json()) })
    } catch (error) {
      const { code, detail } =
        error instanceof SidecarError ? error : { code: 'INVALID_REQUEST', detail: messageOf(error) }
      return Response.json(
        { ok: false, code, message: detail },
        { status: code === 'DAEMON_DOWN' ? 503 : 400 },
      )
    }
  }
}
