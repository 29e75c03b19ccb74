"""What a plan costs and how long it takes, and what measurements of the two teach.

    cost     = sum over members of quote * factor * (flat + (1 - flat) * share of the work)
    duration = quoted time * factor * share ** exponent, for each step
    latency  = critical path * (1 + overhead * coordination loss)

Each agent's two factors are learned as logarithms, so they have no bound and no unit.
"""

from collections import defaultdict
from math import exp, log, sqrt

from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.sage.graph import critical_path, finish_times
from dsh_sidecar.sage.ledger import Ledger, Noise, Quantity, Term, doubt_of

COST = Quantity("cost", mean=0.0, sd=0.25, drift=0.004)
TIME = Quantity("time", mean=0.0, sd=0.25, drift=0.004)
# The shares of its quote that an agent charges for joining, and that the incumbent does for only leading.
FLAT = Quantity("flat", mean=0.6, sd=0.3, drift=0.004)
LEADING = Quantity("leading", mean=0.5, sd=0.4, drift=0.004)
EXPONENT = Quantity("exponent", mean=1.0, sd=0.15, drift=0.002)
OVERHEAD = Quantity("overhead", mean=1.0, sd=0.4, drift=0.005)

COST_NOISE = Noise("costNoise", first_guess=0.25**2, least=0.02**2)
TIME_NOISE = Noise("timeNoise", first_guess=0.25**2, least=0.02**2)

_RANGES = {FLAT: (0.0, 1.0), LEADING: (0.0, 1.0), EXPONENT: (0.2, 1.2), OVERHEAD: (0.0, 10.0)}
_LARGEST_MARGIN = 0.1
_MARGIN_DOUBT, _MARGIN_NOISE = 2.0, 0.5
# These only keep the arithmetic finite.
_LARGEST_LOG = 60.0


def shape(ledger: Ledger, quantity: Quantity) -> float:
    """One of the four quantities that all agents share, within the range where it makes sense."""
    low, high = _RANGES[quantity]
    return min(max(ledger.belief(quantity).mean, low), high)


def factor(ledger: Ledger, quantity: Quantity, agent_id: str) -> float:
    return exp(_bounded(ledger.belief(quantity, agent_id).mean))


def margin(ledger: Ledger, quantity: Quantity, noise: Noise, agent_id: str) -> float:
    """The share by which an estimate is raised before it is held against a limit."""
    variance = _MARGIN_DOUBT**2 * ledger.belief(
        quantity, agent_id
    ).variance + _MARGIN_NOISE**2 * ledger.noise(noise)
    return min(sqrt(variance), _LARGEST_MARGIN)


def learn_cost(ledger: Ledger, plan: PlanRecord, actual: float) -> None:
    shares: dict[str, float] = defaultdict(float)
    for step in plan.steps:
        shares[step.agent_id] += step.share
    size = sum(shares.values())
    flat, leading = shape(ledger, FLAT), shape(ledger, LEADING)
    charges: dict[str, float] = {}
    per_flat = per_leading = 0.0
    for agent_id, quote in plan.quotes.items():
        price = quote.cost * factor(ledger, COST, agent_id)
        if agent_id in shares:
            charges[agent_id] = price * (flat * size + (1 - flat) * shares[agent_id])
            per_flat += price * (size - shares[agent_id])
        else:
            charges[agent_id] = price * leading * size
            per_leading += price * size
    if expected := sum(charges.values()):
        terms = [ledger.term(COST, charge / expected, agent_id) for agent_id, charge in charges.items()]
        terms += [
            _shape_term(ledger, FLAT, per_flat / expected),
            _shape_term(ledger, LEADING, per_leading / expected),
        ]
        _observe(ledger, terms, COST_NOISE, actual / expected)


def learn_latency(ledger: Ledger, plan: PlanRecord, actual: float) -> None:
    exponent = shape(ledger, EXPONENT)
    durations = [
        plan.quotes[step.agent_id].latency_ms * factor(ledger, TIME, step.agent_id) * step.share**exponent
        for step in plan.steps
    ]
    finishes = finish_times(plan.steps, durations)
    if not (length := max(finishes)):
        return
    parts: dict[str, float] = defaultdict(float)
    per_exponent = 0.0
    for position in critical_path(plan.steps, finishes):
        step, part = plan.steps[position], durations[position] / length
        parts[step.agent_id] += part
        per_exponent += part * log(step.share or 1.0)
    stretch = 1 + shape(ledger, OVERHEAD) * plan.coordination_loss
    terms = [ledger.term(TIME, part, agent_id) for agent_id, part in parts.items()]
    terms += [
        _shape_term(ledger, EXPONENT, per_exponent),
        _shape_term(ledger, OVERHEAD, plan.coordination_loss / stretch),
    ]
    _observe(ledger, terms, TIME_NOISE, actual / (length * stretch))


def _shape_term(ledger: Ledger, quantity: Quantity, slope: float) -> Term:
    belief = ledger.belief(quantity)._replace(mean=shape(ledger, quantity))
    return Term(quantity, "", min(max(slope, -_LARGEST_LOG), _LARGEST_LOG), belief)


def _observe(ledger: Ledger, terms: list[Term], noise: Noise, ratio: float) -> None:
    # A zero means that nothing was measured more often than that the work was free.
    if not ratio:
        return
    variance = ledger.noise(noise)
    # The mean of a log-normal lies above its median by half the variance, and plans are priced by the mean.
    error = _bounded(log(ratio)) + min(variance, 1.0) / 2
    ledger.observe_noise(noise, error, doubt_of(terms))
    ledger.observe(terms, error, ledger.noise(noise))


def _bounded(logarithm: float) -> float:
    return min(max(logarithm, -_LARGEST_LOG), _LARGEST_LOG)
