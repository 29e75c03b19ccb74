// The panel's frame: a heading, and under it the cards. In the collapsed sidebar they are a popover.

/** @import { Action, PanelDocument, Run, Translate, View } from './types.js' */

import { useFetched } from './controls.js'
import { isBusy } from './document.js'
import { distinctEnd } from './format.js'
import { countsOf, itemsOf } from './inbox.js'
import { cardList, Unreachable } from './list.js'
import { box, icon, line } from './parts.js'
import { h, React } from './react.js'
import { Review } from './review.js'
import { fate } from './verdict.js'

const FOLDED_KEY = 'dsh-sidecar.folded'
const BODY_ID = 'baro-panel-body'
const PAGE = 20
const MOST_LISTED = 1000

/** @param {{ t: Translate, wide: boolean, shown: PanelDocument }} props */
export function Panel({ t, wide, shown }) {
  const [folded, setFolded] = React.useState(() => localStorage.getItem(FOLDED_KEY) === 'true')
  const [limit, setLimit] = React.useState(PAGE)
  const [reviewed, setReviewed] = React.useState(/** @type {string | null} */ (null))
  const [receipt, setReceipt] = React.useState(
    /** @type {{ action: Action['action'], run: Run } | null} */ (null),
  )
  const body = React.useRef(/** @type {HTMLDivElement | null} */ (null))

  const { daemon, inbox } = shown
  const reachable = daemon.state === 'up'
  const hasInbox = inbox.failed + inbox.toReview > 0
  const isInSight = !(wide && folded) || reviewed !== null
  const older = useFetched('inbox', reachable && hasInbox && isInSight && { limit }, inbox.changedAt)
  const items = itemsOf(shown, hasInbox ? older.value : null)
  const counts = countsOf(shown, items)
  const places = items.flatMap((item) => ('run' in item ? item.run.repository || item.run.cwd : []))
  /** @type {View} */
  const view = {
    t,
    now: useNow(reachable && isBusy(shown)),
    reachable,
    changedAt: inbox.changedAt,
    placeName: (path) => distinctEnd(path, places),
    openReview: setReviewed,
    report: (action, run) => setReceipt({ action, run }),
  }

  /** @param {boolean} wanted */
  function fold(wanted) {
    localStorage.setItem(FOLDED_KEY, String(wanted))
    setFolded(wanted)
  }

  /** @param {string} section */
  function goTo(section) {
    if (wide) fold(false)
    requestAnimationFrame(() => body.current && reveal(body.current, section))
  }

  const badges = badgesOf(t, daemon, counts)
  const name = [t('title'), badges.map(({ text }) => text).join(', ')].filter(Boolean).join(': ')
  const behaviour = wide
    ? { 'aria-expanded': !folded, 'aria-controls': BODY_ID, onClick: () => fold(!folded) }
    : { popovertarget: BODY_ID, title: name, onClick: () => goTo(badges[0]?.section) }
  return h(
    'section',
    { className: 'baro-panel', 'aria-label': t('title'), 'data-wide': wide },
    box(
      'bar',
      h(
        'button',
        { type: 'button', className: 'baro-toggle', 'aria-label': name, ...behaviour },
        icon('branches'),
        wide && line('name', t('title')),
        wide && icon('chevron'),
        !wide &&
          badges[0] &&
          h('span', { className: 'baro-badge', 'data-tone': badges[0].tone }, badges[0].mark),
      ),
      wide &&
        badges.map(({ section, tone, mark, text }, index) =>
          h(
            'button',
            {
              key: section,
              type: 'button',
              className: 'baro-badge',
              'data-tone': tone,
              'aria-label': text,
              title: text,
              onClick: () => goTo(section),
            },
            index > 0 && icon('busy'),
            index > 0 ? mark : text,
          ),
        ),
    ),
    h(
      'div',
      {
        id: BODY_ID,
        className: 'baro-body',
        ref: body,
        hidden: wide && folded,
        popover: wide ? undefined : 'auto',
      },
      !reachable && h(Unreachable, { view, daemon }),
      receipt && h(Receipt, { view, ...receipt, onClose: () => setReceipt(null) }),
      reachable && older.problem,
      h(
        'div',
        { className: 'baro-cards', 'data-stale': !reachable },
        cardList(view, items, counts, () => setLimit(Math.min(limit + PAGE, MOST_LISTED))),
      ),
    ),
    reviewed && h(Review, { view, runId: reviewed, items, onClose: () => setReviewed(null) }),
  )
}

/**
 * What is worth knowing while the cards are out of sight. Each leads to its section.
 * @param {Translate} t
 * @param {PanelDocument['daemon']} daemon
 * @param {ReturnType<typeof countsOf>} counts
 */
function badgesOf(t, { state }, { needs, review, active }) {
  if (state === 'connecting') return []
  if (state !== 'up') return [{ section: 'top', tone: 'bad', mark: '!', text: t('badge.offline') }]
  const count = needs + review
  return [
    {
      section: 'top',
      tone: 'warn',
      mark: count,
      text: t(count === 1 ? 'badge.needs.one' : 'badge.needs', { count }),
    },
    { section: 'active', tone: 'busy', mark: active, text: t('badge.active', { count: active }) },
  ].filter(({ mark }) => mark > 0)
}

/**
 * Scrolls to a section, or else to the top. If a question is there, the keyboard goes to its answer.
 * @param {HTMLElement} body
 * @param {string} name
 */
function reveal(body, name) {
  const section = body.querySelector(`[data-section="${name}"]`)
  const fromTop = section && section.getBoundingClientRect().top - body.getBoundingClientRect().top
  body.scrollTop = fromTop === null ? 0 : body.scrollTop + fromTop
  const question = section ? null : body.querySelector('.baro-question')
  question?.scrollIntoView({ block: 'nearest' })
  const target = question?.querySelector('textarea') ?? (section ?? body).querySelector('h3')
  target?.focus({ preventScroll: true })
}

/**
 * Takes the keyboard too, since the button that was pressed is about to go.
 * @param {{ view: View, action: Action['action'], run: Run, onClose(): void }} props
 */
function Receipt({ view: { t }, action, run, onClose }) {
  const element = React.useRef(/** @type {HTMLDivElement | null} */ (null))
  React.useEffect(() => run && element.current?.focus({ preventScroll: true }), [run])
  const what = action === 'land' || action === 'discard' ? fate(t, run) : t(`${action}.done`)
  return h(
    'div',
    { className: 'baro-receipt', role: 'status', tabIndex: -1, ref: element },
    box('step', box('title', what), line('note', run.label)),
    h(
      'button',
      { type: 'button', className: 'baro-close', 'aria-label': t('close'), onClick: onClose },
      icon('close'),
    ),
  )
}

/**
 * The time, renewed each second while `ticking`. An idle panel sets no timer, and a stale one stands still.
 * @param {boolean} ticking
 */
function useNow(ticking) {
  const [now, setNow] = React.useState(Date.now)
  React.useEffect(() => {
    if (!ticking) return
    setNow(Date.now())
    const timer = setInterval(() => setNow(Date.now()), 1000)
    return () => clearInterval(timer)
  }, [ticking])
  return now
}
