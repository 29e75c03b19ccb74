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

/**
 * The time of day, after the date unless that is today's.
 * @param {number} ms
 * @param {string} language
 */
export function moment(ms, language) {
  const isToday = new Date(ms).toDateString() === new Date().toDateString()
  /** @type {Intl.DateTimeFormatOptions} */
  const day = isToday ? {} : { month: 'short', day: 'numeric' }
  return new Date(ms).toLocaleString(language, {
    ...day,
    hour: '2-digit',
    minute: '2-digit',
    hourCycle: 'h23',
  })
}

/**
 * The last two parts of `path`, and as many more as it takes to tell it from the others.
 * @param {string} path
 * @param {string[]} others
 */
export function distinctEnd(path, others) {
  const parts = path.split('/')
  for (let count = 2; count < parts.length; count++) {
    const end = parts.slice(-count).join('/')
    if (!others.some((other) => other !== path && other.endsWith(`/${end}`))) return end
  }
  return path
}

/**
 * Spells out the characters that would hide or reorder the text around them.
 * @param {string} text
 */
export function revealed(text) {
  return text.replace(/(?!\t)[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, (character) => {
    return `<U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}>`
  })
}

/**
 * The address, if it is one that may be a link.
 * @param {string} text
 */
export function webAddress(text) {
  const url = URL.canParse(text) ? new URL(text) : null
  return url && ['http:', 'https:'].includes(url.protocol) ? url : null
}
