// How a run ended, what became of its work, and what to do next.

/** @import { Outcome, Run, Tone, Translate } from './types.js' */

import { compact, dollars } from './format.js'
import { box, dotted } from './parts.js'
import { h, React } from './react.js'

/**
 * Every other ending is a failure. Work that no test has proven does not get the tick.
 * @type {Partial<Record<Outcome['classification'], Tone>>}
 */
const TONES = { succeeded: 'good', untested: 'warn', contract_open: 'warn', cancelled: 'off' }
export const LANDING_REFUSALS = ['LAND_CONFLICT', 'LAND_CHECK_FAILED', 'LAND_BLOCKED']

/**
 * Where the provider ended a run, baro's own ending says little.
 * @param {Translate} t
 * @param {Pick<Outcome, 'classification' | 'providerFault'>} ending
 * @returns {{ text: string, tone: Tone }}
 */
export function verdictOf(t, { classification, providerFault }) {
  const tone = TONES[classification]
  return { tone: tone ?? 'bad', text: t(`outcome.${(!tone && providerFault) || classification}`) }
}

/**
 * Whether nothing is left to decide about the run.
 * @param {Run} run
 */
export const isSettled = ({ review, followedBy }) => (review ? review !== 'pending' : Boolean(followedBy))

/**
 * The verdict and its cause, and then either the next step or what became of the work.
 * @param {Translate} t
 * @param {Run} run
 * @param {Outcome} outcome
 */
export function conclusion(t, run, outcome) {
  const { text, tone } = verdictOf(t, outcome)
  const progress = run.progress.total && t('progress.brief', run.progress)
  const refusal = run.review === 'pending' && run.reviewNote?.code && run.reviewNote
  const nextStep =
    outcome.nextAction === 'land' ? landing(t, 'next.land', run) : t(`next.${outcome.nextAction}`)
  const isOpen = !isSettled(run)
  return h(
    React.Fragment,
    null,
    box('row', box('verdict', dotted(text, progress)), spending(t, run)),
    isOpen && tone !== 'good' && outcome.reason && box('cause', outcome.reason),
    refusal && landingRefusal(t, refusal),
    isOpen && !refusal && outcome.nextAction !== 'nothing' && box('next', nextStep),
    !isOpen && box('note', fate(t, run)),
  )
}

/**
 * @param {Translate} t
 * @param {Run} run
 */
export function fate(t, run) {
  return run.review === 'landed' ? landing(t, 'fate.landed', run) : t(`fate.${run.review ?? 'retried'}`)
}

/**
 * The words of `key`, with where the work lands.
 * @param {Translate} t
 * @param {string} key
 * @param {Run} run
 */
function landing(t, key, { reviewNote, base }) {
  const branch = reviewNote?.into ?? base?.branch
  if (base?.isSnapshot) return t(`${key}.files`)
  return branch ? t(`${key}.on`, { branch }) : t(key)
}

/**
 * @param {Translate} t
 * @param {NonNullable<Run['reviewNote']>} note
 */
function landingRefusal(t, { code, text }) {
  const heading = t(code && LANDING_REFUSALS.includes(code) ? `refused.${code}` : 'refused')
  return h('div', { className: 'baro-refusal', role: 'alert' }, box('title', heading), box('cause', text))
}

/**
 * The cost, or the tokens where the lane reports no cost.
 * @param {Translate} t
 * @param {Run} run
 */
export function spending(t, { usage }) {
  const tokens = usage.inputTokens + usage.outputTokens
  const text = usage.costUsd ? dollars(usage.costUsd) : tokens > 0 && t('tokens', { count: compact(tokens) })
  return text && h('span', { className: 'baro-cost', title: t('cost.hint') }, `≥ ${text}`)
}
