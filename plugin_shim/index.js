// The host half of the plugin. It turns dsh's seams into calls on the daemon's socket, and decides nothing.

/** @import { Config, Context } from './dsh.js' */
/** @import { Peer } from './link.js' */
import { setTimeout as sleep } from 'node:timers/promises'
import { Calls } from './calls.js'
import { warn } from './faults.js'
import { JobMirror } from './jobs.js'
import { Launcher } from './launch.js'
import { Link } from './link.js'
import { PanelFeed } from './panel.js'
import { fillManifest, registerProvider, registerTool } from './tools.js'
import { findEventAppender } from './versions.js'

export const name = 'dsh-sidecar'
export const inject = ['agents', 'subagents', 'systemPrompt', 'tools']

// dsh gives its whole shutdown five seconds. A stop that the daemon has heard of goes on without us.
const DISPOSE_WAIT_MS = 3500

const appendEvent = await findEventAppender()

/**
 * @param {Context} ctx
 * @param {Config | null | undefined} rowConfig
 */
export function apply(ctx, rowConfig) {
  const config = rowConfig ?? {}
  const manifest = fillManifest(config)
  /** @type {Peer} */
  const peer = {
    greeting: () => ({
      protocol: manifest.protocol,
      config,
      canLogEvents: Boolean(appendEvent),
      sessions: ctx.agents.list().map((agent) => agent.id),
      calls: calls.states,
      left: calls.left,
      jobs: jobs.cursors,
    }),
    needsDaemon: () => Object.keys(jobs.cursors).length > 0,
    onDown(error) {
      panel.showDown(error.detail)
      calls.abandonUnwanted(error)
    },
    methods: {
      'dsh.panel': (document) => panel.show(document),
      'dsh.job': (update) => jobs.update(update),
      'dsh.warn': (/** @type {{ text: string }} */ { text }) => warn(text),
      'dsh.started': (params) => calls.started(params),
      'dsh.early': (params) => calls.answerEarly(params),
      'dsh.approve': (params) => calls.approve(params),
      'child.run': (child) => calls.runChild(child),
      'child.stop': (params) => calls.stopChild(params),
    },
  }
  const link = new Link(new Launcher(config), peer, manifest.maxRequestBytes)
  const calls = new Calls(ctx, link)
  const jobs = new JobMirror(ctx, link)
  const panel = new PanelFeed(ctx, link)

  ctx.effect(() => async () => {
    await Promise.race([calls.cancelAll(), sleep(DISPOSE_WAIT_MS, undefined, { ref: false })])
    link.close()
    jobs.releaseAll()
  })
  ctx.on('agent/created', ({ agent }) => link.notify('dsh.session', { sessionId: agent.id, open: true }))
  ctx.on('agent/disposed', ({ agent }) => link.notify('dsh.session', { sessionId: agent.id, open: false }))

  // A name that another plugin holds costs only that one part, and not dsh's boot.
  for (const register of [
    () => registerProvider(ctx, calls, manifest.providerName),
    () => ctx.systemPrompt.section(manifest.section),
    ...manifest.tools.map((tool) => () => registerTool(ctx, calls, tool, appendEvent)),
  ]) {
    try {
      register()
    } catch (error) {
      warn(`${error}. Run \`dsh-sidecar doctor\` to find the plugin that clashes.`)
    }
  }
  link
    .request('dsh.act', { action: 'reconnect' })
    .catch((error) => error.code === 'PLUGIN_DISPOSED' || warn(error))
}
