// Sorts what the panel knows into its sections. What needs the person comes first.

/** @import { Hold, Orchestration, PanelDocument, Routes, Run } from './types.js' */

/**
 * @typedef {typeof KINDS[number]} Kind
 * @typedef {{ key: string, kind: Kind, at: number } &
 *   ({ run: Run } | { orchestration: Orchestration } | { lane: string | null, hold: Hold })} Item
 */

const KINDS = /** @type {const} */ (['question', 'failure', 'stuck', 'review', 'running', 'waiting', 'done'])

/** @type {Record<Kind, 'needs' | 'review' | 'active' | 'done'>} */
export const SECTION_OF = {
  question: 'needs',
  failure: 'needs',
  stuck: 'needs',
  review: 'review',
  running: 'active',
  waiting: 'active',
  done: 'done',
}

/**
 * @param {PanelDocument} shown
 * @param {Routes['inbox']['result'] | null} fetched Older runs. The document is fresher about those it has.
 * @returns {Item[]}
 */
export function itemsOf(shown, fetched) {
  const older = fetched?.runs.filter((run) => !shown.runs.some(({ runId }) => runId === run.runId)) ?? []
  /** @type {(unseen: string[]) => (run: Run) => Item} */
  const runItem = (unseen) => (run) => ({ key: run.runId, kind: runKind(run, unseen), at: endOf(run), run })
  /** @type {Hold} */
  const queuePause = { reason: 'paused', until: null, text: '', names: [], needsPerson: true }
  const pauses = [
    ...(shown.isPaused ? [{ name: null, hold: queuePause }] : []),
    ...shown.heldLanes.filter(({ hold }) => (hold.until ?? Infinity) > Date.now()),
  ]
  /** @type {Item[]} */
  const items = [
    ...shown.runs.map(runItem(shown.unseen)),
    ...older.map(runItem(fetched?.unseen ?? [])),
    ...shown.orchestrations.map((orchestration) => ({
      key: orchestration.routeId,
      kind: orchestrationKind(orchestration, shown.unseen),
      at: endOf(orchestration),
      orchestration,
    })),
    ...pauses.map(({ name, hold }) => ({
      key: `lane ${name ?? ''}`,
      kind: /** @type {Kind} */ (hold.needsPerson && hold.reason !== 'paused' ? 'stuck' : 'waiting'),
      at: Number.MAX_SAFE_INTEGER,
      lane: name,
      hold,
    })),
  ]
  return items.sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || b.at - a.at)
}

/**
 * How many there are in each section, and how many of those have not been fetched.
 * @param {PanelDocument} shown
 * @param {Item[]} items
 */
export function countsOf({ inbox }, items) {
  /** @param {...Kind} kinds */
  const listed = (...kinds) => items.filter(({ kind }) => kinds.includes(kind))
  const failedRuns = listed('failure').filter((item) => 'run' in item).length
  return {
    needs: listed('question', 'failure', 'stuck').length - failedRuns + inbox.failed,
    review: inbox.toReview,
    active: listed('running', 'waiting').filter((item) => !('lane' in item)).length,
    done: listed('done').length,
    unlisted: Math.max(0, inbox.failed + inbox.toReview - failedRuns - listed('review').length),
  }
}

/** @param {Run | Orchestration} work */
const endOf = ({ finishedAt, createdAt }) => finishedAt ?? createdAt

/**
 * @param {Run} run
 * @param {string[]} unseen
 * @returns {Kind}
 */
function runKind({ runId, state, hold, review }, unseen) {
  if (state === 'waiting') return 'question'
  if (state === 'running') return 'running'
  // A lost login is the lane's, and counts once however many runs wait for it.
  if (state === 'queued') return hold?.reason === 'credentials' ? 'stuck' : 'waiting'
  if (unseen.includes(runId)) return 'failure'
  return review === 'pending' ? 'review' : 'done'
}

/**
 * @param {Orchestration} orchestration
 * @param {string[]} unseen
 * @returns {Kind}
 */
function orchestrationKind({ routeId, state, requirements }, unseen) {
  if (state === 'finished') return unseen.includes(routeId) ? 'failure' : 'done'
  return state === 'paused' || requirements.some(({ status }) => status === 'paused') ? 'stuck' : 'running'
}
