// The form that answers a question of baro's.

import { clock } from './format.js'
import { box, line, useAction } from './parts.js'
import { h, React } from './react.js'

/**
 * @param {{ t: import('./types.js').Translate, now: number, runId: string,
 *   question: import('./types.js').Question }} props
 */
export function QuestionForm({ t, now, runId, question }) {
  const [text, setText] = React.useState('')
  const { pending, refusal, start } = useAction()
  const ready = text.trim() !== '' && !pending

  /** @param {import('react').SyntheticEvent} event */
  function submit(event) {
    event.preventDefault()
    if (ready) start({ action: 'answer', runId, text })
  }

  return h(
    'form',
    { className: 'baro-question', onSubmit: submit },
    h('p', { role: 'alert' }, question.text),
    h('textarea', {
      rows: 2,
      value: text,
      placeholder: t('answer.hint'),
      'aria-label': t('answer.hint'),
      onChange: (/** @type {import('react').ChangeEvent<HTMLTextAreaElement>} */ event) =>
        setText(event.target.value),
      onKeyDown: (/** @type {import('react').KeyboardEvent} */ event) => {
        // While an input method is composing, Enter only picks the characters.
        if (event.key === 'Enter' && !event.shiftKey && !event.nativeEvent.isComposing) submit(event)
      },
    }),
    box(
      'row',
      line('note', question.expiresAt ? t('answer.deadline', { time: clock(question.expiresAt - now) }) : ''),
      h('button', { type: 'submit', className: 'baro-button', 'aria-disabled': !ready }, t('answer')),
    ),
    refusal,
  )
}
