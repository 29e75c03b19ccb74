// One run at a glance.

/** @import { Hold, Outcome, Question, Run, Translate, View } from './types.js' */

import { ActionRow, TextForm, useAction } from './controls.js'
import { Decision } from './decision.js'
import { clock, moment } from './format.js'
import { box, Card, dotted, icon, line } from './parts.js'
import { h, React } from './react.js'
import { FetchedDetails, milestoneLog } from './run-details.js'
import { conclusion, spending, verdictOf } from './verdict.js'

/** @type {Run['phase'][]} */
const PHASES = ['intake', 'architect', 'planning', 'executing', 'finalizing']
const MILESTONES_AT_A_GLANCE = 2

/** @param {{ view: View, run: Run, isUnseen: boolean }} props */
export function RunCard({ view, run, isUnseen }) {
  const glance =
    run.state === 'running' && milestoneLog(view.t, run, run.milestones.slice(-MILESTONES_AT_A_GLANCE))
  return h(Card, {
    label: run.label,
    place: placeOf(view, run),
    more: (open) => (open ? h(FetchedDetails, { view, run }) : glance),
    ...(run.outcome ? finishedParts(view, run, run.outcome, isUnseen) : liveParts(view, run)),
  })
}

/**
 * What tells a run from another with the same name: its repository, its id, and the lane of each attempt.
 * @param {View} view
 * @param {Run} run
 */
export function placeOf({ placeName }, { repository, cwd, runId, attempts }) {
  return dotted(placeName(repository || cwd), runId.slice(0, 6), attempts.map(({ lane }) => lane).join(' → '))
}

/**
 * @param {View} view
 * @param {Run} run
 * @param {Outcome} outcome
 * @param {boolean} isUnseen
 */
function finishedParts(view, run, outcome, isUnseen) {
  const { t } = view
  const count = outcome.filesChanged
  const changes = h(
    'button',
    { type: 'button', className: 'baro-link', onClick: () => view.openReview(run.runId) },
    t(count === 1 ? 'changes.one' : 'changes', { count }),
    icon('chevron'),
  )
  return {
    tone: verdictOf(t, outcome).tone,
    time: t('ended', { time: moment(run.finishedAt ?? run.createdAt, t('language')) }),
    summary: h(React.Fragment, null, conclusion(t, run, outcome), count > 0 && changes),
    footer: h(Decision, { view, run, isUnseen }),
  }
}

/**
 * @param {View} view
 * @param {Run} run
 */
function liveParts(view, run) {
  const { t, now, reachable } = view
  const { runId, state, question, hold, progress, expectedMs } = run
  const doing = run.stage ? `stage.${run.stage}` : `phase.${run.phase}`
  const stage = t(state === 'running' ? doing : hold ? 'run.held' : `run.${state}`)
  const status = dotted(stage, progress.total && t('progress.stories', progress))
  const isAsking = state === 'waiting' && question !== null
  const summary = h(
    React.Fragment,
    null,
    state === 'running' && phaseBar(t, run),
    !isAsking && box('row', line('status', status), spending(t, run)),
    state === 'queued' && box('next', hold ? holdWords(t, hold) : t('hold.turn')),
    state === 'running' && run.activity && line('activity', run.activity),
    isAsking && h(QuestionForm, { key: question.id, view, runId, question }),
    run.warnings.map(({ code, text }) => h('p', { key: code, className: 'baro-warning' }, text)),
  )
  const minutes = expectedMs && state !== 'queued' && Math.max(1, Math.round(expectedMs / 60_000))
  const canResume = hold !== null && hold.reason !== 'after'
  return /** @type {const} */ ({
    tone: isAsking || canResume ? 'warn' : state === 'queued' ? 'idle' : 'busy',
    mark: hold ? 'held' : undefined,
    time: run.startedAt && state !== 'queued' ? clock(now - run.startedAt) : '',
    summary,
    footer:
      reachable &&
      h(ActionRow, {
        t,
        note: minutes ? t('expected', { minutes }) : '',
        actions: [canResume && { action: 'resume', runId }, { action: 'stop', runId }],
      }),
  })
}

/**
 * What a run or a lane waits for, and until when.
 * @param {Translate} t
 * @param {Hold} hold
 */
export function holdWords(t, { reason, until, names, needsPerson }) {
  const values = { names: names.join(', ') || t('hold.all'), time: until ? moment(until, t('language')) : '' }
  if (until) return t('hold.until', values)
  return t(needsPerson || reason === 'after' ? `hold.${reason}` : 'hold.probing', values)
}

/** @param {{ view: View, runId: string, question: Question }} props */
function QuestionForm({ view: { t, now, reachable }, runId, question }) {
  const { pending, refusal, start } = useAction()
  return box(
    'question',
    h(
      TextForm,
      {
        draftKey: `${runId}.${question.id}`,
        hint: t('answer.hint'),
        submit: t('answer'),
        note: question.expiresAt ? t('answer.deadline', { time: clock(question.expiresAt - now) }) : '',
        disabled: !reachable || pending !== null,
        onSubmit: (text) => start({ action: 'answer', runId, questionId: question.id, text }),
      },
      h('p', { role: 'alert' }, question.text),
    ),
    refusal,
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
