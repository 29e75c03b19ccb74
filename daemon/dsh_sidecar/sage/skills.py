"""The expected score of each agent in each skill.

    score = declared + bias + slope * (declared - typical) + skill + agent + (agent, skill)

Each effect is Gaussian around zero, so a card is believed until outcomes say otherwise, and what an
agent shows in one skill carries over to its others. The agents are eliminated from the normal
equations first, which leaves a system with one row a skill however many agents there are.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dsh_sidecar.sage.ledger import Ledger, Quantity, joint_name
from dsh_sidecar.sage.state import AGENT_SPREAD, SKILL_SPREAD

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# Its prior comes from the model above, so only the drift is read.
SCORE = Quantity("score", mean=0.0, sd=1.0, drift=0.002)
# How far from its card an agent may be once it has been seen to change.
SHIFT_SD = 0.25

_TYPICAL_CLAIM = 0.7
_BIAS_SD = 0.1
_SLOPE_SD = 0.25
_SKILL_SD = 0.05
# The first guess of each spread is worth this many effects that were measured exactly.
_SPREAD_WEIGHT = 3.0


class SkillTable:
    """The posterior, as arrays of [skill, agent]. The last row and column stand for those never seen."""

    def __init__(self, ledger: Ledger) -> None:
        state = ledger.state
        self._agents = {agent_id: column for column, agent_id in enumerate(state.agents)}
        skills = dict.fromkeys(skill for memory in state.agents.values() for skill in memory.skills)
        self._skills = {skill: row for row, skill in enumerate(skills)}
        precision, total, declared, shifted = self._gather(ledger)

        own_variance = np.where(shifted, SHIFT_SD**2, state.skill_spread**2)
        unexplained = 1 / (1 + precision * own_variance)
        # Without a claim to compare it with, a result says nothing about other agents or skills.
        pooled = unexplained * (declared > 0)
        weight, excess = precision * pooled, (total - precision * declared) * pooled
        agent_precision = state.agent_spread**-2 + weight.sum(0)
        claim = declared - _TYPICAL_CLAIM
        slope, skill_effect, agent_effect = _solve(weight, excess, claim, agent_precision)

        common = skill_effect[:, None] + agent_effect
        self._slope = 1 + slope
        self._table = np.stack(
            [
                total * own_variance * unexplained,
                unexplained,
                common - slope * _TYPICAL_CLAIM,
                np.sqrt(unexplained * (own_variance + unexplained / agent_precision)),
            ]
        )
        own_effect = own_variance * (excess - weight * (common + slope * claim))
        agent_known = 1 - state.agent_spread**-2 / agent_precision
        own_known = own_variance * weight * (1 - weight / agent_precision)
        self.agent_spread = _spread(AGENT_SPREAD, agent_effect, agent_known)
        self.skill_spread = _spread(SKILL_SPREAD, own_effect, own_known)

    def columns(self, agent_ids: Sequence[str]) -> Indices:
        find = self._agents.get
        return np.array([find(agent_id, -1) for agent_id in agent_ids], np.intp)

    def rows(self, skills: Sequence[str]) -> Indices:
        return np.array([self._skills.get(skill, -1) for skill in skills], np.intp)

    def expect(self, rows: Indices, columns: Indices, declared: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation. The three arguments broadcast together."""
        shown, unexplained, offset, sd = self._table[:, rows, columns]
        mean = shown + unexplained * (offset + self._slope * declared) * (declared > 0)
        return np.minimum(np.maximum(mean, 0.0), 1.0), sd

    def _gather(self, ledger: Ledger) -> Floats:
        cells = np.zeros((len(self._skills) + 1, len(self._agents) + 1, 4))
        for column, (agent_id, memory) in enumerate(ledger.state.agents.items()):
            for skill, seen in memory.skills.items():
                evidence = ledger.evidence(SCORE, joint_name(agent_id, skill))
                cells[self._skills[skill], column] = (*evidence, seen.declared or 0.0, seen.shifted)
        return cells.transpose(2, 0, 1)


def _solve(
    weight: Floats, excess: Floats, claim: Floats, agent_precision: Floats
) -> tuple[float, Floats, Floats]:
    """The slope, each skill's effect with the bias in it, and each agent's effect."""
    skills = len(weight)
    leaning = weight * claim
    # The shared unknowns are the skills, then the slope.
    system = np.zeros((skills + 1, skills + 1))
    bias_share = _BIAS_SD**2 / (_SKILL_SD**2 + skills * _BIAS_SD**2)
    system[:-1, :-1] = np.diag(weight.sum(1) + _SKILL_SD**-2) - bias_share * _SKILL_SD**-2
    system[-1, :-1] = system[:-1, -1] = leaning.sum(1)
    system[-1, -1] = (leaning * claim).sum() + _SLOPE_SD**-2
    coupling = np.vstack([weight, leaning.sum(0)])
    eliminated = coupling / agent_precision
    agent_excess = excess.sum(0)
    target = np.append(excess.sum(1), (excess * claim).sum()) - eliminated @ agent_excess
    shared = np.linalg.solve(system - eliminated @ coupling.T, target)
    return float(shared[-1]), shared[:-1], (agent_excess - shared @ coupling) / agent_precision


def _spread(first_guess: float, effects: Floats, known: Floats) -> float:
    """One step of MacKay's update: how far from their cards these agents have turned out to be."""
    variance = (_SPREAD_WEIGHT * first_guess**2 + (effects**2).sum()) / (_SPREAD_WEIGHT + known.sum())
    return min(max(float(variance) ** 0.5, first_guess / 4), 1.0)
