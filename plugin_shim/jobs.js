// Mirrors runs in dsh's jobs list. A job's completion notice is how a session hears of an outcome.

/** @import { Context, JobHandle } from './dsh.js' */
/** @import { Link } from './link.js' */
/** @import { JobUpdate } from './wire/JobUpdate.js' */
import { warn } from './faults.js'
import { jobKind, jobOutput, jobOwner } from './versions.js'

// dsh cancels every job with one of these reasons when it closes a session or shuts down.
const TEARDOWN = ['owner disposed', 'jobs service disposed']

/** @typedef {{ id: string, cursor: number, output: JobHandle, end(how: object, announce: boolean): void }} Job */

export class JobMirror {
  #ctx
  #link
  /** @type {Map<string, Job>} */
  #open = new Map()
  /** @type {Map<string, string>} A daemon that died before it could note a notice will send it again. */
  #announced = new Map()

  /**
   * @param {Context} ctx
   * @param {Link} link
   */
  constructor(ctx, link) {
    this.#ctx = ctx
    this.#link = link
    ctx.inject(['jobs'], (scope) => scope.effect(() => scope.jobs.attachController('dsh-sidecar')))
  }

  get cursors() {
    return Object.fromEntries([...this.#open].map(([key, job]) => [key, job.cursor]))
  }

  /** @param {JobUpdate} update */
  update(update) {
    const { key, output, cursor = 0, progress = '', end } = update
    if (this.#announced.has(key)) return { jobId: this.#announced.get(key) }
    const job = this.#open.get(key) ?? this.#start(update)
    job.cursor = cursor
    job.output.append(output)
    job.output.updateProgress(progress)
    if (end?.announce) this.#announced.set(key, job.id)
    if (end) job.end({ status: end.status, detail: end.detail }, end.announce)
    return { jobId: job.id }
  }

  releaseAll() {
    for (const key of this.#open.keys()) this.#release(key)
  }

  /**
   * Ends the job and leaves the run alone.
   * @param {string} key
   */
  #release(key) {
    this.#open.get(key)?.end({ status: 'killed', detail: 'the run goes on outside dsh' }, false)
  }

  /** @param {JobUpdate} update */
  #start({ key, sessionId, label }) {
    const jobs = this.#ctx.get('jobs')
    const agent = this.#ctx.agents.get(sessionId)
    if (!jobs || !agent) throw new Error('The session is not open, or this profile has no jobs.')
    const owner = jobOwner(jobs, agent)
    const { promise: done, resolve } = Promise.withResolvers()
    let output = jobOutput(undefined)
    /** @param {string | undefined} reason */
    const cancel = (reason) => {
      if (TEARDOWN.includes(reason ?? '')) this.#release(key)
      else this.#link.request('dsh.act', { action: 'stop', runId: key }).catch(warn)
    }
    const id = jobs.start({
      kind: jobKind(jobs, key),
      label,
      owner,
      run(handle) {
        output = jobOutput(handle)
        return { cancel, done, readOutput: output.readOutput }
      },
    })
    /** @type {Job['end']} */
    const end = (how, announce) => {
      this.#open.delete(key)
      // dsh sends no notice for a job that someone is waiting on.
      if (!announce) jobs.wait(id, 60_000, owner).catch(warn)
      resolve(how)
    }
    const job = { id, cursor: 0, output, end }
    this.#open.set(key, job)
    return job
  }
}
