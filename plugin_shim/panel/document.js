// What both halves of the plugin know of the panel's document.

/** Its place in the settings of dsh 0.1. */
export const NAMESPACE = 'baro-dsh'

/** @type {import('./types.js').Sent<import('../wire/Panel.js').Panel>} */
export const BLANK_DOCUMENT = {
  daemon: { state: 'connecting', problem: null },
  runs: [],
  orchestrations: [],
  unseen: [],
  inbox: { failed: 0, toReview: 0, changedAt: 0 },
  heldLanes: [],
  isPaused: false,
}

/**
 * Whether any work is under way, so that time passes on its card.
 * @param {Record<'runs' | 'orchestrations', { state: string }[]>} document
 */
export const isBusy = ({ runs, orchestrations }) =>
  [...runs, ...orchestrations].some(({ state }) => state === 'running' || state === 'waiting')
