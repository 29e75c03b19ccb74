// In code mode a tool is called by a program, which dsh ends after two minutes. Our work takes longer.

// Leaves the program time to pass on the news that its work goes on.
const PATIENCE_MS = 90_000
// dsh's reason when a program has returned or run out of time. A cancelled turn gives another.
const PROGRAM_ENDED = 'run_code settled'

/**
 * `cancelled` aborts when the caller wants the work stopped, and `left` when it only cannot wait for it.
 * @param {import('./dsh.js').Execution} execution
 */
export function watchCaller({ parent, signal }) {
  const [cancelled, left] = [new AbortController(), new AbortController()]
  const onAbort = () => (signal.reason === PROGRAM_ENDED ? left : cancelled).abort()
  signal.addEventListener('abort', onAbort)
  const timer = parent ? setTimeout(() => left.abort(), PATIENCE_MS) : undefined
  const stopWatching = () => {
    clearTimeout(timer)
    signal.removeEventListener('abort', onAbort)
  }
  return { cancelled: cancelled.signal, left: left.signal, stopWatching }
}
