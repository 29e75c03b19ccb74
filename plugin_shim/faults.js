// One unhandled rejection ends dsh, so whatever runs detached ends in `warn`.

/** @type {Set<string>} */
const said = new Set()

/** An error of the daemon's, or of the way to it. */
export class SidecarError extends Error {
  /**
   * @param {string} code
   * @param {string} detail
   */
  constructor(code, detail) {
    super(`[${code}] ${detail}`)
    this.code = code
    this.detail = detail
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error))

/**
 * Says each thing once. dsh's logger is silent in headless use, so this goes to stderr.
 * @param {unknown} problem
 */
export function warn(problem) {
  const message = messageOf(problem)
  if (said.has(message) || said.size >= 100) return
  said.add(message)
  console.error(`dsh-sidecar: ${message}`)
}
