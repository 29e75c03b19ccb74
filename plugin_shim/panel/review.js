// The view in which a finished run is read and decided on. It covers the page, since a diff needs the width.

/** @import { Item } from './inbox.js' */
/** @import { Run, View } from './types.js' */

import { Button, useFetched } from './controls.js'
import { Decision } from './decision.js'
import { Changes } from './diff.js'
import { box, icon } from './parts.js'
import { h, React } from './react.js'
import { placeOf } from './run.js'
import { runDetails } from './run-details.js'
import { conclusion, verdictOf } from './verdict.js'

/** @param {{ view: View, runId: string, items: Item[], onClose(): void }} props */
export function Review({ view, runId, items, onClose }) {
  const { t, openReview } = view
  const dialog = React.useRef(/** @type {HTMLDialogElement | null} */ (null))
  React.useEffect(() => dialog.current?.showModal(), [])
  const waiting = items.filter(({ kind }) => kind === 'failure' || kind === 'review')
  const runs = waiting.flatMap((item) => ('run' in item ? item.run : []))
  // A run that has been decided leaves the list, and the next one takes its place.
  const place = React.useRef(0)
  const index = runs.findIndex((run) => run.runId === runId)
  if (index >= 0) place.current = index
  const others = runs.filter((run) => run.runId !== runId)
  const next = others[place.current] ?? others[0]
  return h(
    'dialog',
    { className: 'baro-review', 'aria-label': t('review'), ref: dialog, onClose },
    runs.length > 0 &&
      h(
        'nav',
        { 'aria-label': t('section.review') },
        runs.map((run) => entry(view, run, runId)),
      ),
    h(ReviewedRun, {
      key: runId,
      view,
      runId,
      isUnseen: waiting.some(({ key, kind }) => key === runId && kind === 'failure'),
    }),
    box(
      'corner',
      next && h(Button, { text: t('review.next'), onPress: () => openReview(next.runId) }),
      h(
        'button',
        {
          type: 'button',
          className: 'baro-close',
          'aria-label': t('close'),
          onClick: () => dialog.current?.close(),
        },
        icon('close'),
      ),
    ),
  )
}

/**
 * @param {View} view
 * @param {Run} run
 * @param {string} currentId
 */
function entry({ t, placeName, openReview }, { runId, label, outcome, repository, cwd }, currentId) {
  const tone = outcome ? verdictOf(t, outcome).tone : 'idle'
  return h(
    'button',
    {
      key: runId,
      type: 'button',
      'data-tone': tone,
      'aria-current': runId === currentId,
      onClick: () => openReview(runId),
    },
    icon(tone),
    h('span', null, label, h('small', null, placeName(repository || cwd))),
  )
}

/** @param {{ view: View, runId: string, isUnseen: boolean }} props */
function ReviewedRun({ view, runId, isUnseen }) {
  const { t, reachable, changedAt } = view
  const { value: run, problem } = useFetched('run', reachable && { runId }, changedAt)
  const heading = React.useRef(/** @type {HTMLHeadingElement | null} */ (null))
  // At first, and when a decision has taken the pressed button away.
  const review = run && (run.review ?? run.followedBy ?? 'none')
  React.useEffect(() => void (review && heading.current?.focus()), [review])
  if (!run?.outcome) return box('sheet', problem ?? box('note', t(reachable ? 'loading' : 'daemon.down')))
  const { tone } = verdictOf(t, run.outcome)
  const undo = run.review !== 'pending' && run.reviewNote?.undo
  return h(
    'div',
    { className: 'baro-sheet', 'data-tone': tone },
    h(
      'header',
      null,
      h('h2', { tabIndex: -1, ref: heading }, icon(tone), run.label),
      box('place', placeOf(view, run)),
      conclusion(t, run, run.outcome),
      undo && box('note', `${t('fact.undo')}: `, h('code', null, undo)),
      h(Decision, { view, run, isUnseen, showsDiff: true }),
      problem,
      !reachable && box('error', t('daemon.down')),
    ),
    box(
      'pages',
      run.goal !== run.label && h('section', null, h('h3', null, t('goal')), box('goal', run.goal)),
      run.outcome.filesChanged > 0 && h(Changes, { t, runId }),
      box('details', ...runDetails(t, run)),
    ),
  )
}
