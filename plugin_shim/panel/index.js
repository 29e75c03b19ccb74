// Puts the panel in dsh's sidebar.

import { Feed } from './feed.js'
import { Panel } from './panel.js'
import { adoptReact, h, React } from './react.js'
import { en, zh } from './words.js'

const NAME = 'dsh-sidecar'
const SLOT = 'sidebar.footer.action'

/**
 * @param {import('./types.js').Page} page
 * @param {typeof import('react')} pageReact
 */
export function mount(page, pageReact) {
  adoptReact(pageReact)
  const feed = new Feed(page)
  page.effect(() => feed.follow())
  page.effect(() => page.locale.register(NAME, { en, zh }))
  for (const name of ['panel.css', 'card.css', 'review.css']) page.effect(() => addStylesheet(name))
  page.slots.inject(SLOT, () =>
    page.slots.register({ name: SLOT, id: NAME, locale: NAME }, ({ t, wide }) =>
      h(Panel, { t, wide, shown: React.useSyncExternalStore(feed.subscribe, feed.current) }),
    ),
  )
}

/** @param {string} name */
function addStylesheet(name) {
  const href = new URL(name, import.meta.url).href
  const link = Object.assign(document.createElement('link'), { rel: 'stylesheet', href })
  document.head.append(link)
  return () => link.remove()
}
