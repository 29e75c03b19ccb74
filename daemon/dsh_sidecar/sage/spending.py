"""What a measured cost or time teaches. Factors on quotes are learned as logarithms, so they have no bound."""

from collections import defaultdict
from collections.abc import Iterable
from math import expm1, log, log1p, sqrt

import numpy as np

from dsh_sidecar.sage.estimates import Expected
from dsh_sidecar.sage.evidence import ListPrice, PlanRecord
from dsh_sidecar.sage.graph import critical_path, finish_times
from dsh_sidecar.sage.quantities import COST, COST_NOISE, EXPONENT, FLAT, LEADING, OVERHEAD, TIME, TIME_NOISE
from dsh_sidecar.sage.tallies import Belief, Noise, Quantity, Tallies, Term, doubt_of, joint_name

# One run counts as at most this many times the estimate, so that an accident does not bar an agent.
_LARGEST_RATIO = 12.0
# So many runs in a row, each far off on the same side, mean that the agent has changed. Far off is
# beyond so many standard deviations, and beyond this ratio.
_STREAK, _FAR_SDS, _FAR_RATIO = 3, 2.0, 1.5
# It only keeps the arithmetic finite.
_LARGEST_SLOPE = 100.0


def note_card(tallies: Tallies, agent_id: str, card: ListPrice) -> None:
    """What was learned about a quote ends with it."""
    memory = tallies.state.agent(agent_id)
    if memory.card and memory.card.cost != card.cost:
        _forget(tallies, COST, agent_id)
    if memory.card and memory.card.latency_ms != card.latency_ms:
        _forget(tallies, TIME, agent_id)
    memory.card = card


def learn_cost(tallies: Tallies, plan: PlanRecord, expected: Expected, actual: float) -> None:
    """`expected` is of [step, member], here and below."""
    members = list(plan.quotes)
    prices = np.exp(expected.log_factors[0]) * [quote.cost for quote in plan.quotes.values()]
    loads: dict[str, float] = defaultdict(float)
    for step in plan.steps:
        loads[step.agent_id] += step.share
    size, flat = sum(loads.values()), tallies.belief(FLAT).mean
    charges, per_flat, per_leading = [], 0.0, 0.0
    for row, step in enumerate(plan.steps):
        price = prices.item(row, members.index(step.agent_id))
        others_work = price * (size - loads[step.agent_id]) * step.share / loads[step.agent_id]
        charges.append(price * step.share + flat * others_work)
        per_flat += others_work
        if members[0] not in loads:
            per_leading += prices.item(row, 0) * step.share
    if cost := sum(charges) + tallies.belief(LEADING).mean * per_leading:
        terms = _factor_terms(COST, plan, expected, enumerate(charge / cost for charge in charges))
        terms += [
            _shared_term(tallies, FLAT, per_flat / cost),
            _shared_term(tallies, LEADING, per_leading / cost),
        ]
        _observe(tallies, terms, COST_NOISE, log(actual) - log(cost))


def learn_latency(tallies: Tallies, plan: PlanRecord, expected: Expected, actual: float) -> None:
    members, exponent = list(plan.quotes), tallies.belief(EXPONENT).mean
    paces = np.exp(expected.log_factors[1]) * [quote.latency_ms for quote in plan.quotes.values()]
    durations = [
        paces.item(row, members.index(step.agent_id)) * step.share**exponent
        for row, step in enumerate(plan.steps)
    ]
    finishes = finish_times(plan.steps, durations)
    if length := max(finishes):
        parts = [(row, durations[row] / length) for row in critical_path(plan.steps, finishes)]
        stretch = 1 + tallies.belief(OVERHEAD).mean * plan.coordination_loss
        terms = [
            *_factor_terms(TIME, plan, expected, parts),
            _shared_term(tallies, EXPONENT, sum(part * log(plan.steps[row].share) for row, part in parts)),
            _shared_term(tallies, OVERHEAD, plan.coordination_loss / stretch),
        ]
        _observe(tallies, terms, TIME_NOISE, log(actual) - log(length * stretch))


def _factor_terms(
    quantity: Quantity, plan: PlanRecord, expected: Expected, parts: Iterable[tuple[int, float]]
) -> list[Term]:
    """`parts` gives steps by position, each with its part of the whole."""
    members, layer = list(plan.quotes), int(quantity is TIME)
    terms = []
    for row, part in parts:
        step = plan.steps[row]
        cell = layer, row, members.index(step.agent_id)
        belief = Belief(expected.log_factors.item(cell), expected.log_factor_sds.item(cell) ** 2)
        terms.append(Term(quantity, joint_name(step.agent_id, step.skill), part, belief, step.agent_id))
    return terms


def _shared_term(tallies: Tallies, quantity: Quantity, slope: float) -> Term:
    return tallies.term(quantity, min(max(slope, -_LARGEST_SLOPE), _LARGEST_SLOPE))


def _observe(tallies: Tallies, terms: list[Term], noise: Noise, log_ratio: float) -> None:
    """Moves the estimate as an arithmetic mean would move, though it is kept as a logarithm.

    Averaging logarithms would let one run that failed in a second halve the estimate. An agent's
    first measurement is taken as it is, because its quote may be wrong by any factor.
    """
    doubt = doubt_of(terms)
    far = max(_FAR_SDS * sqrt(tallies.noise(noise) + doubt), log(_FAR_RATIO))
    side = (log_ratio > far) - (log_ratio < -far)
    parts: dict[str, float] = defaultdict(float)
    for term in terms:
        if term.agent_id:
            parts[term.agent_id] += term.slope
    quantity = terms[0].quantity
    # The noise is not learned from a streak, which it would come to hide.
    if _extend_streak(tallies, quantity, max(parts, key=parts.__getitem__), side) < 2:
        tallies.observe_noise(noise, log_ratio, doubt)
    variance = tallies.noise(noise)
    gain = min(max(doubt / (doubt + variance), 1e-6), 0.999)
    averaged = log1p(gain * expm1(min(log_ratio, log(_LARGEST_RATIO)))) / gain
    unmeasured = sum(
        part for agent_id, part in parts.items() if not _is_measured(tallies, quantity, agent_id)
    )
    tallies.observe(terms, averaged + unmeasured * (log_ratio - averaged), variance)


def _extend_streak(tallies: Tallies, quantity: Quantity, agent_id: str, side: int) -> int:
    """Returns the length of the agent's streak. Its past is forgotten when that grows too long."""
    streaks = tallies.state.agents[agent_id].streaks
    earlier = streaks.pop(quantity.kind, 0)
    length = abs(side) + max(earlier * side, 0)
    if length >= _STREAK:
        _forget(tallies, quantity, agent_id)
    elif length:
        streaks[quantity.kind] = length * side
    return length


def _forget(tallies: Tallies, quantity: Quantity, agent_id: str) -> None:
    for skill in tallies.state.agents[agent_id].skills:
        tallies.forget(quantity, joint_name(agent_id, skill))


def _is_measured(tallies: Tallies, quantity: Quantity, agent_id: str) -> bool:
    skills = tallies.state.agents[agent_id].skills
    return any(tallies.evidence(quantity, joint_name(agent_id, skill))[0] for skill in skills)
