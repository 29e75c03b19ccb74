// Numbers, paths and addresses as the panel shows them.

/**
 * 4:07, or 1:04:07.
 * @param {number} ms
 */
export function clock(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000))
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60]
  const padded = (/** @type {number} */ part) => String(part).padStart(2, '0')
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds % 60)}`
}

/** @param {number} usd */
export function dollars(usd) {
  return `$${usd.toFixed(2)}`
}

/**
 * 950, 9.75K or 1.2M.
 * @param {number} count
 */
export function compact(count) {
  return count.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 3 })
}

/** @param {string} path */
export function folderName(path) {
  return path.slice(path.lastIndexOf('/') + 1)
}

/**
 * The address, if it is one that may be a link.
 * @param {string} text
 */
export function webAddress(text) {
  const url = URL.canParse(text) ? new URL(text) : null
  return url && ['http:', 'https:'].includes(url.protocol) ? url : null
}
