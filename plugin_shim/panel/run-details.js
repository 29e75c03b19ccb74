// What a run's card shows when it is opened.

/** @import { Outcome, Run, Story, Tone, Translate } from './types.js' */

import { clock, folderName, webAddress } from './format.js'
import { box, dotted, line, stepList } from './parts.js'
import { h } from './react.js'

/**
 * In the order that stories are listed: what needs attention comes first.
 * @type {Record<Story['state'], Tone>}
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
 * @param {Translate} t
 * @param {Run} run
 */
export function runDetails(t, run) {
  return box(
    'details',
    run.outcome && facts(t, run),
    run.stories.length > 0 && storyList(t, run),
    milestoneLog(t, run, run.milestones),
    !run.outcome && facts(t, run),
    run.outcome && h('details', null, h('summary', null, t('report')), box('report', run.outcome.text)),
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
function facts(t, { runId, cwd, origin, outcome }) {
  const rows = {
    pullRequest: outcome && pullRequest(outcome),
    branch: outcome?.branch && h('code', null, outcome.branch),
    commits: outcome?.branch && String(outcome.commits),
    lane: origin.lane,
    folder: h('span', { title: cwd }, folderName(cwd)),
    runId: h('code', null, runId),
  }
  return h(
    'dl',
    { className: 'baro-facts' },
    Object.entries(rows).map(
      ([name, value]) =>
        value && h('div', { key: name }, h('dt', null, t(`fact.${name}`)), h('dd', null, value)),
    ),
  )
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
