"""Pools evidence across a table of [skill, agent].

    value = claim + bias + slope * (claim - typical claim) + skill effect + agent effect + own effect

Each effect is Gaussian around zero, so a claim is believed until outcomes say otherwise, and what an
agent shows in one skill carries over to its others. The agents are eliminated from the normal
equations first, which leaves one row a skill however many agents there are.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_TYPICAL_CLAIM = 0.7
_SLOPE_SD = 0.25


class Spreads(NamedTuple):
    """The prior standard deviation of each effect."""

    bias: float
    skill: float
    agent: Floats | float
    own: Floats | float


class Found(NamedTuple):
    """The effects of one kind: the sum of their squares, and how many of them the evidence has settled."""

    squares: float
    settled: float


class Posterior(NamedTuple):
    """A cell's mean is `shown + unexplained * (offset + slope * claim)`, whatever it claims by then."""

    shown: Floats
    unexplained: Floats
    offset: Floats
    sd: Floats
    slope: float
    agent_effects: Found
    own_effects: Found


def pool(precision: Floats, total: Floats, spreads: Spreads, claims: Floats | None = None) -> Posterior:
    """With `claims`, a cell that claims nothing says nothing about the others."""
    own_variance = spreads.own**2
    unexplained = 1 / (1 + precision * own_variance)
    if claims is None:
        weight, excess, lean = precision * unexplained, total * unexplained, np.zeros(total.shape)
    else:
        pooled = unexplained * (claims > 0)
        weight, excess, lean = (
            precision * pooled,
            (total - precision * claims) * pooled,
            claims - _TYPICAL_CLAIM,
        )
    agent_precision = spreads.agent**-2 + weight.sum(0)
    slope, skill_effect, agent_effect = _solve(weight, excess, lean, agent_precision, spreads)

    common = skill_effect[:, None] + agent_effect
    own_effect = own_variance * (excess - weight * (common + slope * lean))
    return Posterior(
        shown=total * own_variance * unexplained,
        unexplained=unexplained,
        offset=common - slope * _TYPICAL_CLAIM,
        sd=np.sqrt(unexplained * (own_variance + unexplained / agent_precision)),
        slope=1 + slope,
        agent_effects=_found(agent_effect, 1 - spreads.agent**-2 / agent_precision),
        own_effects=_found(own_effect, own_variance * weight * (1 - weight / agent_precision)),
    )


def _solve(
    weight: Floats, excess: Floats, lean: Floats, agent_precision: Floats, spreads: Spreads
) -> tuple[float, Floats, Floats]:
    """The slope, each skill's effect with the bias in it, and each agent's effect."""
    skills = len(weight)
    leaning = weight * lean
    # The shared unknowns are the skills, then the slope.
    system = np.empty((skills + 1, skills + 1))
    bias_share = spreads.bias**2 / (spreads.skill**2 + skills * spreads.bias**2)
    system[:-1, :-1] = np.diag(weight.sum(1) + spreads.skill**-2) - bias_share * spreads.skill**-2
    system[-1, :-1] = system[:-1, -1] = leaning.sum(1)
    system[-1, -1] = np.vdot(leaning, lean) + _SLOPE_SD**-2
    coupling = np.concatenate([weight, leaning.sum(0, keepdims=True)])
    eliminated = coupling / agent_precision
    agent_excess = excess.sum(0)
    target = np.append(excess.sum(1), np.vdot(excess, lean)) - eliminated @ agent_excess
    shared = np.linalg.solve(system - eliminated @ coupling.T, target)
    return float(shared[-1]), shared[:-1], (agent_excess - shared @ coupling) / agent_precision


def _found(effects: Floats, settled: Floats) -> Found:
    return Found(float(np.vdot(effects, effects)), float(settled.sum()))
