// Buttons, forms and fetches: whatever in the panel talks to the daemon.

/** @import { ReactNode } from 'react' */
/** @import { Action, Routes, Run, Translate } from './types.js' */

import { ask } from './feed.js'
import { box, line } from './parts.js'
import { h, React } from './react.js'

/** @param {Error | null} error */
const alertOf = (error) => error && h('p', { className: 'baro-error', role: 'alert' }, error.message)

/**
 * Fetches again when `params` or `version` change, and shows the last answer meanwhile.
 * @template {keyof Routes} Name
 * @param {Name} name
 * @param {Routes[Name]['params'] | false} params
 * @param {unknown} [version]
 */
export function useFetched(name, params, version) {
  const [value, setValue] = React.useState(/** @type {Routes[Name]['result'] | null} */ (null))
  const [error, setError] = React.useState(null)
  const request = params && JSON.stringify(params)
  React.useEffect(() => {
    if (!request) return
    let isWanted = true
    setError(null)
    ask(name, JSON.parse(request)).then(
      (answer) => isWanted && setValue(answer),
      (refusal) => isWanted && setError(refusal),
    )
    return () => {
      isWanted = false
    }
  }, [name, request, version])
  return { value, problem: alertOf(error) }
}

/**
 * One action at a time: which is under way, and why the last was refused.
 * @param {(action: Action['action'], run: Run | null) => void} [onDone]
 */
export function useAction(onDone) {
  const [pending, setPending] = React.useState(/** @type {Action['action'] | null} */ (null))
  const [error, setError] = React.useState(/** @type {Error | null} */ (null))
  /** @param {Action} action */
  async function start(action) {
    if (pending) return false
    setPending(action.action)
    setError(null)
    try {
      const { run } = await ask('action', action)
      onDone?.(action.action, run)
      return true
    } catch (refusal) {
      setError(/** @type {Error} */ (refusal))
      return false
    } finally {
      setPending(null)
    }
  }
  return { pending, refusal: alertOf(error), refusalCode: error?.cause, start }
}

/**
 * With `confirm`, it takes a second press, and shows that text in between.
 * @param {{ text: string, onPress(): unknown, confirm?: string, isPrimary?: boolean, disabled?: boolean }} props
 */
export function Button({ text, onPress, confirm, isPrimary, disabled }) {
  const [armed, setArmed] = React.useState(false)
  return h(
    'button',
    {
      type: 'button',
      className: 'baro-button',
      'data-primary': isPrimary || undefined,
      'data-danger': armed || undefined,
      'aria-disabled': Boolean(disabled),
      onClick: (/** @type {import('react').MouseEvent} */ event) => {
        // The second half of a double click may find another card's button under the pointer.
        if (disabled || event.detail > 1) return
        if (armed || !confirm) onPress()
        setArmed(Boolean(confirm) && !armed)
      },
      onBlur: () => setArmed(false),
      onKeyDown: (/** @type {import('react').KeyboardEvent} */ event) => {
        if (event.repeat && event.key === 'Enter') event.preventDefault()
        if (event.key !== 'Escape' || !armed) return
        // Or the list or the review around the button would close as well.
        event.preventDefault()
        setArmed(false)
      },
    },
    armed ? confirm : text,
  )
}

/**
 * A note, beside buttons whose words are named after their actions. A stop takes a second press.
 * @param {{ t: Translate, note?: string, actions: (Action | false)[] }} props
 */
export function ActionRow({ t, note = '', actions }) {
  const { pending, refusal, start } = useAction()
  const button = (/** @type {Action} */ action) =>
    h(Button, {
      key: action.action,
      text: t(pending === action.action ? `${action.action}.pending` : action.action),
      confirm: action.action === 'stop' ? t('stop.confirm') : undefined,
      disabled: pending !== null,
      onPress: () => start(action),
    })
  const buttons = actions.map((action) => action && button(action))
  return h(React.Fragment, null, box('row', line('note', note), box('buttons', buttons)), refusal)
}

/**
 * What is typed outlives the form and a reload, until it has been sent.
 * @param {{ draftKey: string, hint: string, submit: string, disabled: boolean, onSubmit(text: string): Promise<boolean>,
 *   start?: string, note?: string, onCancel?(): void, children?: ReactNode }} props
 */
export function TextForm({
  draftKey,
  hint,
  submit,
  disabled,
  onSubmit,
  start = '',
  note = '',
  onCancel,
  children,
}) {
  const key = `dsh-sidecar.draft.${draftKey}`
  const [text, setText] = React.useState(() => sessionStorage.getItem(key) ?? start)
  const isReady = text.trim() !== '' && !disabled
  const send = async () => isReady && (await onSubmit(text)) && sessionStorage.removeItem(key)
  return box(
    'form',
    children,
    h('textarea', {
      rows: 2,
      value: text,
      placeholder: hint,
      'aria-label': hint,
      // A form that can be cancelled was opened by the person, just now.
      autoFocus: Boolean(onCancel),
      onChange: (/** @type {import('react').ChangeEvent<HTMLTextAreaElement>} */ { target }) => {
        setText(target.value)
        sessionStorage.setItem(key, target.value)
      },
      onKeyDown: (/** @type {import('react').KeyboardEvent} */ event) => {
        // While an input method is composing, these keys only pick the characters.
        if (event.nativeEvent.isComposing) return
        const respond = event.key === 'Enter' && !event.shiftKey ? send : event.key === 'Escape' && onCancel
        if (!respond) return
        event.preventDefault()
        void respond()
      },
    }),
    box(
      'row',
      line('note', note),
      h(Button, { text: submit, isPrimary: true, disabled: !isReady, onPress: send }),
    ),
  )
}
