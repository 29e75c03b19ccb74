// One run at a glance.

/** @import { Phase, Run, Tone, Translate } from './types.js' */

import { clock, compact, dollars, folderName } from './format.js'
import { box, Card, dotted, line, StopRow } from './parts.js'
import { QuestionForm } from './question.js'
import { h, React } from './react.js'
import { milestoneLog, runDetails } from './run-details.js'

/** @type {Phase[]} */
const PHASES = ['intake', 'architect', 'planning', 'executing', 'finalizing']
const MILESTONES_AT_A_GLANCE = 2

/** @param {{ t: Translate, now: number, run: Run, reachable: boolean }} props */
export function RunCard({ t, now, run, reachable }) {
  const { runId, question } = run
  const live = run.state !== 'finished'
  const asking = reachable && run.state === 'waiting' && question
  return h(Card, {
    label: run.label,
    tone: toneOf(run),
    time: run.startedAt ? clock((run.finishedAt ?? now) - run.startedAt) : '',
    summary: h(
      React.Fragment,
      null,
      live && run.state !== 'queued' && phaseBar(t, run),
      box('row', line('status', statusOf(t, run)), spending(t, run)),
      run.state === 'running' && run.activity && line('activity', run.activity),
      live && run.warnings.map(({ code, text }) => h('p', { key: code, className: 'baro-warning' }, text)),
      asking && h(QuestionForm, { key: question.id, t, now, runId, question }),
    ),
    more: (open) =>
      open
        ? runDetails(t, run)
        : run.state === 'running' && milestoneLog(t, run, run.milestones.slice(-MILESTONES_AT_A_GLANCE)),
    footer:
      live &&
      reachable &&
      h(StopRow, {
        t,
        note: dotted(expectation(t, run), t('where', { folder: folderName(run.cwd) })),
        action: { action: 'stop', runId },
      }),
  })
}

/**
 * @param {Run} run
 * @returns {Tone}
 */
function toneOf({ state, outcome }) {
  if (!outcome) return state === 'queued' ? 'idle' : state === 'waiting' ? 'warn' : 'busy'
  if (outcome.stopReason === 'aborted') return 'off'
  if (outcome.stopReason !== 'completed') return 'bad'
  // A goal that is still unproven does not get the tick.
  return outcome.classification === 'succeeded' ? 'good' : 'warn'
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
function statusOf(t, { state, phase, outcome, progress }) {
  const stage = state === 'running' ? `phase.${phase}` : `run.${state}`
  return dotted(
    t(outcome ? `outcome.${outcome.classification}` : stage),
    progress.total && t(outcome ? 'progress.brief' : 'progress.stories', progress),
  )
}

/**
 * Five segments. The executing one is the widest, and fills as stories merge.
 * @param {Translate} t
 * @param {Run} run
 */
function phaseBar(t, { phase, progress }) {
  const current = PHASES.indexOf(phase)
  const merged = progress.total ? progress.completed / progress.total : 0
  return h(
    'ol',
    { className: 'baro-phases', 'aria-label': t('phases') },
    PHASES.map((name, index) =>
      h('li', {
        key: name,
        title: t(`phase.${name}`),
        'data-phase': name,
        'aria-current': index === current ? 'step' : undefined,
        style: { '--filled': index < current ? 1 : name === 'executing' ? merged : 0 },
      }),
    ),
  )
}

/**
 * The cost, or the tokens where the lane reports no cost.
 * @param {Translate} t
 * @param {Run} run
 */
function spending(t, { usage }) {
  const tokens = usage.inputTokens + usage.outputTokens
  const text = usage.costUsd ? dollars(usage.costUsd) : tokens > 0 && t('tokens', { count: compact(tokens) })
  return text && h('span', { className: 'baro-cost', title: t('cost.hint') }, `≥ ${text}`)
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
function expectation(t, { expectedMs }) {
  return expectedMs ? t('expected', { minutes: Math.max(1, Math.round(expectedMs / 60_000)) }) : ''
}
