// Finds the daemon, and starts it when it is down.

/** @import { Config, SidecarRecord } from './dsh.js' */
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { messageOf, SidecarError } from './faults.js'

const RECORD = new URL('sidecar.json', import.meta.url)
const INHERITED = /^(HOME|PATH|LANG|LC_ALL|XDG_(STATE_HOME|CONFIG_HOME|RUNTIME_DIR))=/
const START_TIMEOUT_MS = 60_000

/** dsh adds a project's `.env` to `process.env`, and a project must not choose what runs here. */
function launchEnvironment() {
  const entries = readFileSync('/proc/self/environ', 'utf8').split('\0')
  return Object.fromEntries(entries.filter((entry) => INHERITED.test(entry)).map((e) => e.split(/=(.*)/s)))
}

/** @param {string} path */
async function dial(path) {
  const socket = connect({ path })
  await once(socket, 'connect')
  return socket
}

export class Launcher {
  #config
  /** @type {string | undefined} Where a started daemon said that it listens. */
  #announced

  /** @param {Config} config */
  constructor(config) {
    this.#config = config
  }

  /** @param {boolean} mayStart */
  async connect(mayStart) {
    if (process.platform !== 'linux') throw new SidecarError('DAEMON_DOWN', 'dsh-sidecar needs Linux.')
    try {
      /** @type {SidecarRecord} */
      const record = existsSync(RECORD) ? JSON.parse(readFileSync(RECORD, 'utf8')) : {}
      const path = this.#announced ?? this.#config.sidecarSocket ?? record.socket
      const running = path && (await dial(path).catch(() => undefined))
      if (running) return running
      if (mayStart) return await dial(await this.#start(record))
    } catch (error) {
      throw new SidecarError(
        'DAEMON_DOWN',
        `The dsh-sidecar daemon could not be started: ${messageOf(error).trim().slice(-1000)}\n` +
          'Run `dsh-sidecar setup` for this profile, or set `sidecarCommand` in the plugin config.',
      )
    }
    throw new SidecarError('DAEMON_DOWN', 'The daemon is not running. Start it with `dsh-sidecar start`.')
  }

  /** @param {SidecarRecord} record */
  async #start(record) {
    const [program, ...args] = [this.#config.sidecarCommand ?? record.command ?? 'dsh-sidecar'].flat()
    const env = { ...launchEnvironment(), ...record.env }
    // The packed dsh wraps `execFile` in a way that `promisify` misreads.
    const stdout = await new Promise((resolve, reject) => {
      const options = { cwd: '/', env, timeout: START_TIMEOUT_MS }
      execFile(program, [...args, 'start', '--json'], options, (error, out) =>
        error ? reject(error) : resolve(out),
      )
    })
    this.#announced = String(JSON.parse(stdout).socket)
    return this.#announced
  }
}
