// The page's own React. dsh hands it to client.js alone, so it is passed on from there.

/** @type {typeof import('react')} */
export let React
/** @type {typeof import('react').createElement} */
export let h

/** @param {typeof import('react')} pageReact */
export function adoptReact(pageReact) {
  React = pageReact
  h = pageReact.createElement
}
