// Carries the daemon's panel document to the browser, and the panel's buttons back.

/** @import { Context, Services } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { Panel } from './wire.js' */
import { messageOf, SidecarError, warn } from './faults.js'
import { panelFileRoutes } from './panel-files.js'
import { registerNamespace } from './versions.js'

const NAMESPACE = 'baro-dsh'

export class PanelFeed {
  #link
  /** @type {Panel} */
  #document = { daemon: { state: 'connecting', problem: null }, runs: [], orchestrations: [] }
  /** @type {Set<() => void>} Each is called when the document changes. */
  #followers = new Set()
  #usesSettings = false

  /**
   * @param {Context} ctx
   * @param {Link} link
   */
  constructor(ctx, link) {
    this.#link = link
    ctx.inject(['settings'], (scope) => {
      this.#mirrorIntoSettings(scope).catch(warn)
    })
    ctx.inject(['connection'], ({ connection }) => {
      /** @type {(name: string, method: string, fetch: (request: Request) => Promise<Response>) => void} */
      const route = (name, method, fetch) => {
        const path = `/api/dsh-sidecar.${name}`
        connection.fetch.register({ path, methods: [method], requestBody: 'buffered', fetch })
      }
      for (const file of panelFileRoutes()) connection.fetch.register(file)
      route('panel', 'GET', async () =>
        Response.json({ source: this.#usesSettings ? 'settings' : 'stream', document: this.#document }),
      )
      route('stream', 'GET', async (request) => this.#stream(request.signal))
      route('action', 'POST', (request) => this.#act(request))
    })
  }

  /** @param {Panel} document */
  show(document) {
    if (JSON.stringify(document) === JSON.stringify(this.#document)) return
    this.#document = document
    for (const follower of this.#followers) follower()
  }

  /** @param {string} problem */
  showDown(problem) {
    this.show({ ...this.#document, daemon: { state: 'down', problem } })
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

  /** @param {Request} request */
  async #act(request) {
    try {
      await this.#link.request('dsh.act', await request.json())
      return Response.json({ ok: true })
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
