// The buttons of a finished run: Land, Revise, Discard, Retry and Dismiss.

/** @import { Action, Run, View } from './types.js' */

import { Button, TextForm, useAction } from './controls.js'
import { box } from './parts.js'
import { h, React } from './react.js'
import { isSettled, LANDING_REFUSALS } from './verdict.js'

/**
 * Work that did not complete can be landed only with `showsDiff`, where it can be read first.
 * @param {{ view: View, run: Run, isUnseen: boolean, showsDiff?: boolean }} props
 */
export function Decision({ view: { t, reachable, report }, run, isUnseen, showsDiff }) {
  const [isRevising, setRevising] = React.useState(false)
  const buttons = React.useRef(/** @type {HTMLDivElement | null} */ (null))
  const { pending, refusal, refusalCode, start } = useAction(
    (action, result) => result && report(action, result),
  )
  if (isSettled(run) || !run.outcome) return null

  const { runId, reviewNote } = run
  const hasWork = run.review === 'pending'
  const isComplete = run.outcome.stopReason === 'completed'
  const fix =
    reviewNote?.code === 'LAND_CONFLICT' || reviewNote?.code === 'LAND_CHECK_FAILED' ? reviewNote.code : null
  const wantsRevision = hasWork && (fix !== null || run.outcome.nextAction === 'revise')
  const disabled = !reachable || pending !== null
  /**
   * @param {Action['action']} action
   * @param {Partial<Parameters<typeof Button>[0]>} [look]
   */
  const button = (action, look) =>
    h(Button, {
      text: t(action),
      disabled,
      onPress: () => start({ action, runId, force: action === 'land' && !isComplete }),
      ...look,
      ...(pending === action && { text: t(`${action}.pending`) }),
    })
  const stopRevising = () => {
    setRevising(false)
    buttons.current?.querySelector('button')?.focus()
  }
  return h(
    React.Fragment,
    null,
    h(
      'div',
      { className: 'baro-buttons', ref: buttons },
      hasWork && isComplete && button('land', { isPrimary: !wantsRevision }),
      !isComplete && !run.followedBy && button('retry', { isPrimary: isUnseen && !wantsRevision }),
      hasWork &&
        button('revise', {
          isPrimary: wantsRevision && !isRevising,
          onPress: () => setRevising(!isRevising),
        }),
      hasWork && button('discard', { confirm: t('discard.confirm') }),
      hasWork &&
        !isComplete &&
        showsDiff &&
        button('land', { text: t('land.force'), confirm: t('land.confirm') }),
      isUnseen && button('dismiss'),
    ),
    isRevising &&
      h(TextForm, {
        draftKey: runId,
        hint: t('revise.hint'),
        submit: t('revise.start'),
        start: fix ? t(`revise.${fix}`) : '',
        disabled,
        onSubmit: (text) => start({ action: 'revise', runId, text }),
        onCancel: stopRevising,
      }),
    // The run itself keeps the reason for a refused landing, and shows it above.
    !(reviewNote?.code === refusalCode && LANDING_REFUSALS.includes(String(refusalCode))) &&
      box('refused', refusal),
  )
}
