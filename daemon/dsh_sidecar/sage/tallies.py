"""Gaussian beliefs, kept as sums of evidence.

Every learned quantity is a prior plus a tally of observations. An outcome that depends on several
quantities is split into one observation for each (`observe`), so no covariance is stored and the
state stays small at any number of agents. Old evidence fades as if the quantity took a small random
step with every outcome. Because tallies are plain sums, an outcome can be taken out again.
"""

from collections.abc import Iterable, Sequence
from math import exp, inf, log, sqrt
from typing import NamedTuple

from dsh_sidecar.sage.evidence import Addition
from dsh_sidecar.sage.state import LearnerState, Tally


class Quantity(NamedTuple):
    """A kind of thing that is learned: its prior, the size of its random step, and the values that make sense."""

    kind: str
    mean: float
    sd: float
    drift: float
    low: float = -inf
    high: float = inf


class Belief(NamedTuple):
    mean: float
    variance: float


class Term(NamedTuple):
    """A quantity that a prediction depends on, and by how much.

    Terms with the same `agent_id` are about one agent's skills, which rise and fall together.
    """

    quantity: Quantity
    name: str
    slope: float
    belief: Belief
    agent_id: str = ""


class Noise(NamedTuple):
    """The variance of a kind of measurement, learned as a moving average of squared errors."""

    kind: str
    first_guess: float
    least: float


# In observations: what the first guess of a noise is worth, and how far back its average reaches.
_GUESS_WEIGHT = 2.0
_NOISE_MEMORY = 40.0
# An error counts for at most this many variances, so that one accident cannot deafen the learner.
_LARGEST_SURPRISE = 9.0
_LARGEST_NOISE = 4.0
# What is left of a forgotten addition for `take_back` to remove.
_FORGOTTEN = 1e-30


def joint_name(first: str, second: str) -> str:
    """Agent ids hold no spaces, so the parts stay apart."""
    return f"{first} {second}"


class Tallies:
    """Reads and adds to a state's tallies, noting each of its `additions`."""

    def __init__(self, state: LearnerState) -> None:
        self.state = state
        self.additions: list[Addition] = []

    def names(self, quantity: Quantity) -> Iterable[str]:
        return self.state.tallies.get(quantity.kind, ())

    def evidence(self, quantity: Quantity, name: str) -> tuple[float, float]:
        """The precision and the total that still count."""
        tally = self.state.tallies.get(quantity.kind, {}).get(name)
        if tally is None:
            return 0.0, 0.0
        kept = self._still_counts(quantity, tally)
        return tally.precision * kept, tally.total * kept

    def belief(self, quantity: Quantity, name: str = "") -> Belief:
        precision, total = self.evidence(quantity, name)
        prior = quantity.sd**-2
        variance = 1 / (prior + precision)
        mean = (prior * quantity.mean + total) * variance
        return Belief(min(max(mean, quantity.low), quantity.high), variance)

    def term(self, quantity: Quantity, slope: float, name: str = "") -> Term:
        return Term(quantity, name, slope, self.belief(quantity, name))

    def add(self, quantity: Quantity, name: str, precision: float, total: float) -> None:
        tally = self._tally(quantity.kind, name)
        _fade(tally, self._still_counts(quantity, tally))
        self._enter(quantity.kind, name, precision, total)

    def observe(self, terms: Sequence[Term], error: float, noise: float) -> None:
        """Shares out a prediction's error. To each term, doubt about the others is more noise."""
        doubt = doubt_of(terms)
        for group in _groups(terms):
            variance = noise + max(doubt - _sd(group) ** 2, 0.0)
            joint_slope = sum(term.slope for term in group)
            for quantity, name, slope, belief, _ in group:
                gain = slope / variance
                self.add(quantity, name, gain * joint_slope, gain * (joint_slope * belief.mean + error))

    def reopen(self, quantity: Quantity, name: str, sd: float) -> None:
        """Fades the evidence as if the quantity had just taken a step of size `sd`."""
        tally = self._tally(quantity.kind, name)
        _fade(tally, 1 / (1 + tally.precision * sd**2))

    def forget(self, quantity: Quantity, name: str) -> None:
        if tally := self.state.tallies.get(quantity.kind, {}).get(name):
            _fade(tally, _FORGOTTEN)
            tally.precision = tally.total = 0.0

    def noise(self, noise: Noise) -> float:
        tally = self.state.tallies.get(noise.kind, {}).get("") or Tally()
        guess_weight = _GUESS_WEIGHT * exp(-tally.faded)
        average = (guess_weight * noise.first_guess + tally.total) / (guess_weight + tally.precision or 1)
        return min(max(average, noise.least), _LARGEST_NOISE)

    def observe_noise(self, noise: Noise, error: float, doubt: float) -> None:
        """`doubt` is the part of the error's variance that the prediction itself explains."""
        variance = self.noise(noise)
        part = variance / (variance + doubt)
        surprise = min(error**2 / (variance + doubt), _LARGEST_SURPRISE)
        _fade(self._tally(noise.kind, ""), 1 - part / _NOISE_MEMORY)
        self._enter(noise.kind, "", part, part * surprise * variance)

    def take_back(self, additions: Iterable[Addition]) -> None:
        for addition in additions:
            tally = self._tally(addition.kind, addition.name)
            kept = exp(min(addition.faded - tally.faded, 0.0))
            tally.precision -= kept * addition.precision
            tally.total -= kept * addition.total
            if tally.precision <= 1e-9 * addition.precision:
                tally.precision = tally.total = 0.0

    def _still_counts(self, quantity: Quantity, tally: Tally) -> float:
        return 1 / (1 + tally.precision * quantity.drift**2 * max(self.state.clock - tally.at, 0))

    def _tally(self, kind: str, name: str) -> Tally:
        return self.state.tallies.setdefault(kind, {}).setdefault(name, Tally())

    def _enter(self, kind: str, name: str, precision: float, total: float) -> None:
        tally = self._tally(kind, name)
        tally.precision += precision
        tally.total += total
        tally.at = self.state.clock
        self.additions.append(Addition(kind, name, precision, total, tally.faded))


def doubt_of(terms: Iterable[Term]) -> float:
    """The variance of a prediction."""
    return sum(_sd(group) ** 2 for group in _groups(terms))


def _groups(terms: Iterable[Term]) -> Iterable[list[Term]]:
    groups: dict[str | int, list[Term]] = {}
    for position, term in enumerate(terms):
        if term.slope:
            groups.setdefault(term.agent_id or position, []).append(term)
    return groups.values()


def _sd(group: list[Term]) -> float:
    return sum(term.slope * sqrt(term.belief.variance) for term in group)


def _fade(tally: Tally, kept: float) -> None:
    tally.precision *= kept
    tally.total *= kept
    tally.faded -= log(kept)
