// The pieces that the cards and the review share.

/** @import { ReactNode } from 'react' */
/** @import { Tone } from './types.js' */

import { h, React } from './react.js'

// Each tone has its own shape, so that colour is never the only sign.
const ICONS = {
  idle: 'M8 3.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9',
  busy: 'M8 3a5 5 0 1 1-5 5',
  good: 'M3.5 8.5l3 3 6-7',
  warn: 'M8 3v6M8 12.4v.2',
  bad: 'M4.5 4.5l7 7M11.5 4.5l-7 7',
  off: 'M4 8h8',
  held: 'M6 4v8M10 4v8',
  close: 'M4 4l8 8M12 4l-8 8',
  chevron: 'M4.5 6.5L8 10l3.5-3.5',
  branches:
    'M4.5 5v6M11.5 7c0 3-7 1-7 4M4.5 1.5a1.7 1.7 0 1 0 .01 0M4.5 11.1a1.7 1.7 0 1 0 .01 0M11.5 3.5a1.7 1.7 0 1 0 .01 0',
}

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return h(
    'svg',
    { className: 'baro-icon', 'data-icon': name, viewBox: '0 0 16 16', 'aria-hidden': true },
    h('path', { d: ICONS[name] }),
  )
}

/**
 * @param {string} name the class, without its prefix
 * @param {...ReactNode} children
 */
export function box(name, ...children) {
  return h('div', { className: `baro-${name}` }, ...children)
}

/**
 * One line that is cut to fit, and shown whole on hover.
 * @param {string} name
 * @param {string} text
 */
export function line(name, text) {
  return h('span', { className: `baro-line baro-${name}`, title: text }, text)
}

/**
 * A card whose heading shows and hides its details.
 * @param {{ label: string, tone: Tone, mark?: keyof typeof ICONS, place: string, time: string,
 *   summary: ReactNode, footer: ReactNode, more: (open: boolean) => ReactNode }} props
 */
export function Card({ label, tone, mark = tone, place, time, summary, more, footer }) {
  const [open, setOpen] = React.useState(false)
  const heading = React.useRef(/** @type {HTMLButtonElement | null} */ (null))
  const focused = React.useRef(/** @type {Element | null} */ (null))
  // A control vanishes once it has done its job. The keyboard then stays with its card.
  React.useEffect(() => {
    if (focused.current?.isConnected !== false) return
    focused.current = null
    if (document.activeElement === document.body) heading.current?.focus({ preventScroll: true })
  })
  return h(
    'article',
    {
      className: 'baro-card',
      'data-tone': tone,
      'aria-label': label,
      onFocus: (/** @type {import('react').FocusEvent} */ event) => {
        focused.current = event.target
      },
    },
    h(
      'button',
      {
        type: 'button',
        className: 'baro-heading',
        ref: heading,
        'aria-expanded': open,
        onClick: () => setOpen(!open),
      },
      icon(mark),
      h('span', { className: 'baro-label' }, label),
      icon('chevron'),
    ),
    box('row', box('place', place), h('span', { className: 'baro-time' }, time)),
    summary,
    more(open),
    footer,
  )
}

/**
 * Names and values. A row with no value is left out.
 * @param {[name: string, value: ReactNode][]} rows
 */
export function factList(rows) {
  return h(
    'dl',
    { className: 'baro-facts' },
    rows.map(([name, value]) => value && h('div', { key: name }, h('dt', null, name), h('dd', null, value))),
  )
}

/**
 * Stories, or an orchestration's requirements.
 * @param {string} label
 * @param {{ key: string, tone: Tone, title: string, status: string, error: string | null }[]} steps
 */
export function stepList(label, steps) {
  return h(
    'ul',
    { className: 'baro-steps', 'aria-label': label },
    steps.map(({ key, tone, title, status, error }) =>
      h(
        'li',
        { key, 'data-tone': tone },
        icon(tone),
        box('step', box('title', title), box('note', status), error && box('error', error)),
      ),
    ),
  )
}

/** @param {...(string | false | null | undefined | 0)} parts */
export function dotted(...parts) {
  return parts.filter(Boolean).join(' · ')
}
