// What a run's card shows when it is opened, and the review under its diff.

/** @import { Outcome, Run, Tone, Translate, View } from './types.js' */

import { useFetched } from './controls.js'
import { clock, dollars, webAddress } from './format.js'
import { box, dotted, factList, line, stepList } from './parts.js'
import { h } from './react.js'
import { verdictOf } from './verdict.js'

/**
 * In the order that stories are listed: what needs attention comes first.
 * @type {Record<Run['stories'][number]['state'], Tone>}
 */
const STORY_TONES = {
  failed: 'bad',
  running: 'busy',
  suspended: 'warn',
  stopped: 'off',
  pending: 'idle',
  merged: 'good',
  dropped: 'off',
}
const STORY_ORDER = Object.keys(STORY_TONES)

/**
 * The document leaves out a run's goal and, once it has finished, its history. They are fetched here.
 * @param {{ view: View, run: Run }} props
 */
export function FetchedDetails({ view, run }) {
  const { value, problem } = useFetched('run', view.reachable && { runId: run.runId }, run.state)
  const whole = value?.state === 'finished' ? value : { ...run, goal: value?.goal ?? '' }
  return box('details', problem, whole.goal && box('goal', whole.goal), ...runDetails(view.t, whole))
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
export function runDetails(t, run) {
  const report = run.outcome?.text
  return [
    run.stories.length > 0 && storyList(t, run),
    run.attempts.length > 0 && attemptList(t, run),
    facts(t, run),
    milestoneLog(t, run, run.milestones),
    report && h('details', null, h('summary', null, t('report')), box('report', report)),
  ]
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
function attemptList(t, { attempts }) {
  return stepList(
    t('attempts'),
    attempts.map(({ lane, reason, classification, providerFault, costUsd }, index) => {
      const verdict = classification && verdictOf(t, { classification, providerFault })
      const cost = costUsd && `≥ ${dollars(costUsd)}`
      return {
        key: String(index),
        tone: verdict?.tone ?? 'busy',
        title: t('attempt', { number: index + 1, lane }),
        status: dotted(verdict?.text ?? t('step.running'), cost, reason),
        error: null,
      }
    }),
  )
}

/**
 * Each line is timed from the run's start.
 * @param {Translate} t
 * @param {Run} run
 * @param {Run['milestones']} milestones
 */
export function milestoneLog(t, run, milestones) {
  return (
    milestones.length > 0 &&
    h(
      'ol',
      { className: 'baro-log', 'aria-label': t('milestones') },
      milestones.map(({ seq, at, text }) =>
        h('li', { key: seq }, h('time', null, clock(at - (run.startedAt ?? at))), line('milestone', text)),
      ),
    )
  )
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
function storyList(t, { stories, outcome }) {
  const merged = new Set(stories.filter(({ state }) => state === 'merged').map(({ id }) => id))
  const byState = stories.toSorted((a, b) => STORY_ORDER.indexOf(a.state) - STORY_ORDER.indexOf(b.state))
  return stepList(
    t('stories'),
    byState.map(({ id, title, state, dependsOn, error }) => {
      const awaited = state === 'pending' ? dependsOn.filter((other) => !merged.has(other)).join(', ') : ''
      const status = awaited
        ? t(outcome ? 'step.needed' : 'step.waits', { others: awaited })
        : t(`step.${state}`)
      return { key: id, tone: STORY_TONES[state], title, status: dotted(id, status), error }
    }),
  )
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
function facts(t, { runId, repository, cwd, base, outcome, startedAt, finishedAt, reviewNote }) {
  const code = (/** @type {string | null | undefined} */ text) => text && h('code', null, text)
  return factList([
    [t('fact.pullRequest'), outcome && pullRequest(outcome)],
    [t('fact.branch'), code(outcome?.branch)],
    [t('fact.commits'), outcome?.branch && String(outcome.commits)],
    [t('fact.base'), code(base && dotted(base.branch, base.commit.slice(0, 8)))],
    [t('fact.took'), startedAt && finishedAt && clock(finishedAt - startedAt)],
    [t('fact.folder'), code(repository || cwd)],
    [t('fact.runId'), code(runId)],
    [t('fact.undo'), code(reviewNote?.undo)],
  ])
}

/**
 * The link's text is its real host and path, so it cannot pose as another.
 * @param {Outcome} outcome
 */
function pullRequest({ prUrl }) {
  const url = prUrl && webAddress(prUrl)
  if (!url) return prUrl
  return h('a', { href: url.href, target: '_blank', rel: 'noopener noreferrer' }, url.host + url.pathname)
}
