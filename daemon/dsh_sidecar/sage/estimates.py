"""A learner's beliefs at one moment, in the form that routing reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from dsh_sidecar.sage import quantities
from dsh_sidecar.sage.effects import Floats, Found, Spreads, pool
from dsh_sidecar.sage.quantities import (
    COST,
    COST_NOISE,
    OWN_SCORE_SD,
    PAIR,
    SCORE,
    SHIFTED_SCORE_SD,
    TIME,
    TIME_NOISE,
)
from dsh_sidecar.sage.state import LearnerState
from dsh_sidecar.sage.tallies import Tallies, joint_name

_SCORE_BIAS_SD, _SCORE_SKILL_SD = 0.1, 0.06
# The first guess of a spread is worth this many effects that were measured exactly.
_SPREAD_WEIGHT = 3.0
# Where cost or time varies much from task to task, it varies between skills too: by this share of that.
_BETWEEN_SKILLS = 0.4
_BEYOND_BELIEF = 2.0
# An estimate may be passed by so many s.d. of the doubt about it, and of the noise.
_MARGIN_DOUBT, _MARGIN_NOISE = 1.5, 0.3
# It only keeps the arithmetic finite.
_LARGEST_LOG = 60.0


class Expected(NamedTuple):
    """Arrays of [skill, agent]. The last three have two layers: for cost, then for time."""

    score: Floats
    score_sd: Floats
    log_factors: Floats
    log_factor_sds: Floats
    margins: Floats


class Estimates:
    """Never changed once built, so a route may read it while the learner moves on."""

    def __init__(self, state: LearnerState) -> None:
        tallies = Tallies(state)
        self.outcomes = state.clock
        self._columns = {agent_id: column for column, agent_id in enumerate(state.agents)}
        skills = dict.fromkeys(skill for memory in state.agents.values() for skill in memory.skills)
        self._rows = {skill: row for row, skill in enumerate(skills)}
        cards = [*(memory.card for memory in state.agents.values()), None]
        self._cards = np.array([astuple(card) if card else (np.nan, np.nan) for card in cards]).T
        cells = self._gather(tallies)

        # An agent that has changed, or whose results were imported without a card, may be far from any claim.
        claims, unanchored = cells[:2]
        own_sd = np.where(unanchored, SHIFTED_SCORE_SD, state.own_spread or OWN_SCORE_SD)
        spreads = Spreads(_SCORE_BIAS_SD, _SCORE_SKILL_SD, state.agent_spread or SCORE.sd, own_sd)
        scores = pool(cells[2], cells[3], spreads, claims)
        self.agent_spread = _spread(SCORE.sd, scores.agent_effects)
        self.own_spread = _spread(OWN_SCORE_SD, scores.own_effects)
        self._slope = scores.slope
        cost = _factors(cells[4], cells[5], COST.sd, tallies.noise(COST_NOISE))
        time = _factors(cells[6], cells[7], TIME.sd, tallies.noise(TIME_NOISE))
        self._table = np.array(
            [*scores[:4], *(layer for both in zip(cost, time, strict=True) for layer in both)]
        )

        self.weakest = tallies.belief(quantities.WEAKEST).mean
        self.per_link = tallies.belief(quantities.PER_LINK).mean
        self.per_pair = tallies.belief(quantities.PER_PAIR).mean
        self.per_switch = tallies.belief(quantities.PER_SWITCH).mean
        self.per_log_steps = tallies.belief(quantities.PER_LOG_STEPS).mean
        self.flat = tallies.belief(quantities.FLAT).mean
        self.leading = tallies.belief(quantities.LEADING).mean
        self.exponent = tallies.belief(quantities.EXPONENT).mean
        self.overhead = tallies.belief(quantities.OVERHEAD).mean
        self.partners: dict[str, dict[str, float]] = {}
        for name in tallies.names(PAIR):
            first, _, second = name.partition(" ")
            self.partners.setdefault(first, {})[second] = tallies.belief(PAIR, name).mean

    def expect(
        self, skills: Sequence[str], agent_ids: Sequence[str], declared: Floats, cards: Floats
    ) -> Expected:
        """`declared` is of [skill, agent], and `cards` holds each agent's cost, then its time.

        An agent that does not declare a skill is credited with nothing but what it has shown in it.
        A factor learned for one quote is not applied to another, which may be its correction.
        """
        rows = [self._rows.get(skill, -1) for skill in skills]
        columns = [self._columns.get(agent_id, -1) for agent_id in agent_ids]
        cells = self._table.take(rows, 1).take(columns, 2)
        if (requoted := np.abs(self._cards.take(columns, 1) - cards) > 0).any():
            unknown = self._table[4:, rows, -1:]
            cells[4:] = np.where(np.tile(requoted, (3, 1))[:, None], unknown, cells[4:])
        shown, unexplained, offset, sd = cells[:4]
        score = shown + unexplained * (offset + self._slope * declared) * (declared > 0)
        return Expected(np.minimum(np.maximum(score, 0.0), 1.0), sd, cells[4:6], cells[6:8], cells[8:])

    def _gather(self, tallies: Tallies) -> Floats:
        """[layer, skill, agent]. The last row and column stand for those never seen."""
        cells = np.zeros((len(self._rows) + 1, len(self._columns) + 1, 8))
        for column, (agent_id, memory) in enumerate(tallies.state.agents.items()):
            for skill, seen in memory.skills.items():
                name = joint_name(agent_id, skill)
                cells[self._rows[skill], column] = (
                    seen.declared or 0.0,
                    seen.shifted or seen.declared is None,
                    *tallies.evidence(SCORE, name),
                    *tallies.evidence(COST, name),
                    *tallies.evidence(TIME, name),
                )
        return cells.transpose(2, 0, 1).copy()


def _factors(
    precision: Floats, total: Floats, agent_sd: float, noise: float
) -> tuple[Floats, Floats, Floats]:
    """The logarithm of the factor on a quote, its standard deviation, and the margin that it calls for."""
    between = _BETWEEN_SKILLS * noise**0.5
    # A quote that the measurements put beyond belief is given up, where a Gaussian prior would hold on.
    evidence = precision.sum(0) + 1e-9
    disbelief = (total.sum(0) / evidence) ** 2 - _BEYOND_BELIEF**2 * (agent_sd**2 + 1 / evidence)
    found = pool(
        precision, total, Spreads(0.0, between, np.sqrt(agent_sd**2 + np.maximum(disbelief, 0.0)), between)
    )
    mean = np.minimum(np.maximum(found.shown + found.unexplained * found.offset, -_LARGEST_LOG), _LARGEST_LOG)
    return mean, found.sd, np.hypot(_MARGIN_DOUBT * found.sd, _MARGIN_NOISE * noise**0.5)


def _spread(first_guess: float, found: Found) -> float:
    """One step of MacKay's update: how far from their cards these agents have turned out to be."""
    variance = (_SPREAD_WEIGHT * first_guess**2 + found.squares) / (_SPREAD_WEIGHT + found.settled)
    return min(max(float(variance**0.5), first_guess / 4), 1.0)
