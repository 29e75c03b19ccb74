// One SAGE orchestration: its requirements, and the agent that has each.

/** @import { Orchestration, Requirement, Tone, Translate, View } from './types.js' */

import { ActionRow } from './controls.js'
import { clock, compact, moment } from './format.js'
import { box, Card, dotted, line, stepList } from './parts.js'
import { h, React } from './react.js'
import { hasWords } from './words.js'

// The step's status, or the orchestration's cause, already says these.
const EVIDENT_CODES = ['SAGE_ORCHESTRATION_STOPPED', 'SAGE_DAG_DEPENDENCY_FAILED']

/** @type {Record<Requirement['status'], Tone>} */
const REQUIREMENT_TONES = {
  pending: 'idle',
  running: 'busy',
  paused: 'warn',
  completed: 'good',
  failed: 'bad',
  aborted: 'off',
  blocked: 'off',
}

/** @param {{ view: View, orchestration: Orchestration, isUnseen: boolean }} props */
export function OrchestrationCard({ view: { t, now, reachable, placeName }, orchestration, isUnseen }) {
  const { routeId, state, requirements, cost, budget, replans, cause, cwd, createdAt, finishedAt } =
    orchestration
  const done = requirements.filter(({ status }) => status === 'completed').map(({ name }) => name)
  const notable = requirements.filter(({ status }) => ['running', 'paused', 'failed'].includes(status))
  const isStuck = state === 'paused' || requirements.some(({ status }) => status === 'paused')
  const { tone, word } = standing(orchestration)
  const list = (/** @type {Requirement[]} */ listed) =>
    listed.length > 0 &&
    stepList(
      t('requirements'),
      listed.map((requirement) => stepOf(t, requirement, done)),
    )
  const progress = t('progress.brief', { completed: done.length, total: requirements.length })
  // In the agents' own unit, which need not be dollars.
  const spent = `${cost.toFixed(2)} / ${compact(budget)}`
  return h(Card, {
    label: orchestration.title,
    tone: isStuck ? 'warn' : tone,
    mark: isStuck ? 'held' : tone,
    place: dotted(cwd && placeName(cwd), routeId.slice(0, 6)),
    time: finishedAt
      ? t('ended', { time: moment(finishedAt, t('language')) })
      : state === 'running'
        ? clock(now - createdAt)
        : '',
    summary: h(
      React.Fragment,
      null,
      box(
        'row',
        line('status', dotted('SAGE', t(word), progress, replans && t('replans', { count: replans }))),
        h('span', { className: 'baro-cost', title: t('budget.hint') }, spent),
      ),
      (cause || isStuck) && box('next', t(cause ? `cause.${cause}` : 'paused.hint')),
    ),
    more: (open) => (open ? box('details', list(requirements)) : list(notable)),
    footer:
      reachable &&
      (state !== 'finished' || isUnseen) &&
      h(ActionRow, { t, actions: [{ action: isUnseen ? 'dismiss' : 'stop', routeId }] }),
  })
}

/**
 * A code is the orchestration's own, a landing's, a run's verdict, or else dsh's, which is shown as it is.
 * @param {Translate} t
 * @param {string} code
 */
function errorWords(t, code) {
  const key = [`error.${code}`, `refused.${code}`, `outcome.${code.toLowerCase()}`].find(hasWords)
  return key ? t(key) : code
}

/**
 * @param {Orchestration} orchestration
 * @returns {{ tone: Tone, word: string }}
 */
function standing({ state, status }) {
  if (state === 'running') return { tone: 'busy', word: 'step.running' }
  if (state === 'paused') return { tone: 'warn', word: 'step.suspended' }
  if (status === 'completed') return { tone: 'good', word: 'step.completed' }
  return status === 'aborted' ? { tone: 'off', word: 'step.stopped' } : { tone: 'bad', word: 'step.failed' }
}

/**
 * @param {Translate} t
 * @param {Requirement} requirement
 * @param {string[]} done
 */
function stepOf(t, { name, agentId, dependsOn, status, errorCode }, done) {
  const awaited = status === 'pending' ? dependsOn.filter((other) => !done.includes(other)).join(', ') : ''
  const state = awaited ? t('step.waits', { others: awaited }) : t(`step.${status}`)
  const error = errorCode && !EVIDENT_CODES.includes(errorCode) ? errorWords(t, errorCode) : null
  return { key: name, tone: REQUIREMENT_TONES[status], title: name, status: dotted(agentId, state), error }
}
