// The cards, under their sections' headings.

/** @import { countsOf, Item } from './inbox.js' */
/** @import { Hold, PanelDocument, View } from './types.js' */

import { ActionRow, Button, useAction } from './controls.js'
import { SECTION_OF } from './inbox.js'
import { OrchestrationCard } from './orchestration.js'
import { box, icon } from './parts.js'
import { h } from './react.js'
import { holdWords, RunCard } from './run.js'

/**
 * One flat list, so that a card that moves to another section keeps its state.
 * @param {View} view
 * @param {Item[]} items
 * @param {ReturnType<typeof countsOf>} counts
 * @param {() => void} showMore
 */
export function cardList(view, items, counts, showMore) {
  const { t, reachable } = view
  if (items.length === 0) return reachable && box('empty', t('empty'))
  const sections = Map.groupBy(items, ({ kind }) => SECTION_OF[kind])
  const lastOfInbox = sections.has('review') ? 'review' : 'needs'
  const hasFailures = items.filter(({ kind }) => kind === 'failure').length > 1
  return [...sections].flatMap(([name, members]) => [
    h(
      'div',
      { key: name, className: 'baro-section', 'data-section': name },
      h('h3', { tabIndex: -1 }, t(`section.${name}`), counts[name] > 0 && ` · ${counts[name]}`),
      name === 'needs' && hasFailures && reachable && h(DismissAll, { view }),
    ),
    ...members.map((item) => card(view, item)),
    name === lastOfInbox &&
      counts.unlisted > 0 &&
      h(Button, { key: 'more', text: t('older', { count: counts.unlisted }), onPress: showMore }),
  ])
}

/**
 * @param {View} view
 * @param {Item} item
 */
function card(view, item) {
  const common = { key: item.key, view, isUnseen: item.kind === 'failure' }
  if ('run' in item) return h(RunCard, { ...common, run: item.run })
  if ('lane' in item) return h(LaneCard, { ...common, lane: item.lane, hold: item.hold })
  return h(OrchestrationCard, { ...common, orchestration: item.orchestration })
}

/** @param {{ view: View, lane: string | null, hold: Hold }} props */
function LaneCard({ view: { t, reachable }, lane, hold }) {
  const label = lane ? t('lane', { lane }) : t('queue')
  return h(
    'article',
    { className: 'baro-card', 'data-tone': 'warn', 'aria-label': label },
    box('heading', icon('held'), box('label', label)),
    box('next', holdWords(t, { ...hold, names: lane ? [lane] : [] })),
    reachable && h(ActionRow, { t, actions: [{ action: 'resume', lane }] }),
  )
}

/** @param {{ view: View }} props */
function DismissAll({ view: { t } }) {
  const { refusal, start } = useAction()
  const onPress = () => start({ action: 'dismiss' })
  return refusal ?? h(Button, { text: t('dismiss.all'), confirm: t('dismiss.confirm'), onPress })
}

/** @param {{ view: View, daemon: PanelDocument['daemon'] }} props */
export function Unreachable({ view: { t }, daemon }) {
  const { pending, refusal, start } = useAction()
  if (daemon.state === 'connecting') return box('empty', t('daemon.connecting'))
  return h(
    'div',
    { className: 'baro-notice', role: 'status' },
    box('title', t(`daemon.${daemon.state}`)),
    box('note', t(daemon.state === 'silent' ? 'daemon.silent.hint' : 'daemon.hint')),
    refusal || (daemon.problem && box('note', daemon.problem)),
    daemon.state === 'down' &&
      h(Button, {
        text: t(pending ? 'daemon.connecting' : 'daemon.start'),
        disabled: pending !== null,
        onPress: () => start({ action: 'reconnect' }),
      }),
  )
}
