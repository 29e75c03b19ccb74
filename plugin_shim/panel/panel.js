// The panel's frame: a heading, and under it the cards. In the collapsed sidebar they are a popover.

/** @import { PanelDocument, Translate } from './types.js' */

import { OrchestrationCard } from './orchestration.js'
import { box, icon, line, useAction } from './parts.js'
import { h, React } from './react.js'
import { RunCard } from './run.js'

const FOLDED_KEY = 'dsh-sidecar.folded'
const BODY_ID = 'baro-panel-body'
const CARD_ORDER = ['waiting', 'running', 'queued', 'paused', 'finished']

/** @param {{ t: Translate, wide: boolean, shown: PanelDocument }} props */
export function Panel({ t, wide, shown }) {
  const [folded, setFolded] = React.useState(() => localStorage.getItem(FOLDED_KEY) === 'true')
  const reachable = shown.daemon.state === 'up'
  const badge = badgeOf(t, shown)
  const now = useNow(reachable && badge !== null)

  function toggle() {
    localStorage.setItem(FOLDED_KEY, String(!folded))
    setFolded(!folded)
  }

  const name = badge ? `${t('title')}: ${badge.text}` : t('title')
  const behaviour = wide
    ? { 'aria-expanded': !folded, 'aria-controls': BODY_ID, onClick: toggle }
    : { popovertarget: BODY_ID, title: name }
  return h(
    'section',
    { className: 'baro-panel', 'aria-label': t('title'), 'data-wide': wide },
    h(
      'button',
      { type: 'button', className: 'baro-toggle', 'aria-label': name, ...behaviour },
      icon('branches'),
      wide && line('name', t('title')),
      badge &&
        h('span', { className: 'baro-badge', 'data-tone': badge.tone }, wide ? badge.text : badge.mark),
      wide && icon('chevron'),
    ),
    h(
      'div',
      { id: BODY_ID, className: 'baro-body', hidden: wide && folded, popover: wide ? undefined : 'auto' },
      !reachable && h(Unreachable, { t, daemon: shown.daemon }),
      h('div', { className: 'baro-cards', 'data-stale': !reachable }, cards(t, now, shown)),
    ),
  )
}

/**
 * The one thing worth knowing while the cards are out of sight.
 * @param {Translate} t
 * @param {PanelDocument} shown
 */
function badgeOf(t, { daemon, runs, orchestrations }) {
  if (daemon.state === 'connecting') return null
  if (daemon.state !== 'up') return { tone: 'bad', mark: '!', text: t('badge.offline') }
  if (runs.some(({ state }) => state === 'waiting'))
    return { tone: 'warn', mark: '?', text: t('badge.asking') }
  const count = [...runs, ...orchestrations].filter(({ state }) =>
    ['running', 'queued'].includes(state),
  ).length
  return count ? { tone: 'busy', mark: count, text: t('badge.active', { count }) } : null
}

/**
 * @param {Translate} t
 * @param {number} now
 * @param {PanelDocument} shown
 */
function cards(t, now, { daemon, runs, orchestrations }) {
  const reachable = daemon.state === 'up'
  const items = [...orchestrations, ...runs].sort(
    (a, b) => CARD_ORDER.indexOf(a.state) - CARD_ORDER.indexOf(b.state) || b.createdAt - a.createdAt,
  )
  if (items.length === 0) return reachable && box('empty', t('empty'))
  return items.map((item) =>
    'runId' in item
      ? h(RunCard, { key: item.runId, t, now, reachable, run: item })
      : h(OrchestrationCard, { key: item.routeId, t, now, reachable, orchestration: item }),
  )
}

/** @param {{ t: Translate, daemon: PanelDocument['daemon'] }} props */
function Unreachable({ t, daemon }) {
  const { pending, refusal, start } = useAction()
  if (daemon.state === 'connecting') return box('empty', t('daemon.connecting'))
  const onClick = () => start({ action: 'reconnect' })
  return h(
    'div',
    { className: 'baro-notice', role: 'status' },
    box('title', t(`daemon.${daemon.state}`)),
    box('note', t('daemon.hint')),
    refusal || (daemon.problem && box('note', daemon.problem)),
    daemon.state === 'down' &&
      h(
        'button',
        { type: 'button', className: 'baro-button', 'aria-disabled': pending, onClick },
        t(pending ? 'daemon.connecting' : 'daemon.start'),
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
