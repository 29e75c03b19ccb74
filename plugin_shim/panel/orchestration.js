// One SAGE orchestration: its requirements, and the agent that has each.

/** @import { Orchestration, Requirement, Tone, Translate } from './types.js' */

import { clock, compact } from './format.js'
import { box, Card, dotted, line, StopRow, stepList } from './parts.js'
import { h } from './react.js'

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

/** @param {{ t: Translate, now: number, orchestration: Orchestration, reachable: boolean }} props */
export function OrchestrationCard({ t, now, orchestration, reachable }) {
  const { routeId, state, requirements, cost, budget, replans } = orchestration
  const done = requirements.filter(({ status }) => status === 'completed').map(({ name }) => name)
  const running = requirements.filter(({ status }) => status === 'running')
  const { tone, word } = standing(orchestration)
  const list = (/** @type {Requirement[]} */ listed) =>
    listed.length > 0 &&
    stepList(
      t('requirements'),
      listed.map((requirement) => stepOf(t, requirement, done)),
    )
  const progress = t('progress.brief', { completed: done.length, total: requirements.length })
  return h(Card, {
    label: orchestration.taskId,
    tone,
    time: state === 'paused' ? '' : clock((orchestration.finishedAt ?? now) - orchestration.createdAt),
    summary: box(
      'row',
      line('status', dotted('SAGE', t(word), progress, replans && t('replans', { count: replans }))),
      // In the agents' own unit, which need not be dollars.
      h(
        'span',
        { className: 'baro-cost', title: t('budget.hint') },
        `${cost.toFixed(2)} / ${compact(budget)}`,
      ),
    ),
    more: (open) => (open ? box('details', list(requirements)) : list(running)),
    footer:
      state !== 'finished' &&
      reachable &&
      h(StopRow, {
        t,
        note: state === 'paused' ? t('paused.hint') : '',
        action: { action: 'stop', routeId },
      }),
  })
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
function stepOf(t, { name, agentId, dependsOn, status, errorCode: error }, done) {
  const awaited = status === 'pending' ? dependsOn.filter((other) => !done.includes(other)).join(', ') : ''
  const state = awaited ? t('step.waits', { others: awaited }) : t(`step.${status}`)
  return { key: name, tone: REQUIREMENT_TONES[status], title: name, status: dotted(agentId, state), error }
}
