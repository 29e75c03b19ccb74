"""What plans really yield: each function gives their scores, quality, cost and latency."""

import numpy as np


def _logistic(x):
    return 1 / (1 + np.exp(-x))


def additive_physics(world, task, difficulty, p):
    """The equations behind the published SAGE 0.2 table: a flat fee for each member."""
    scores = _logistic(7 * (p.skill - 0.42 - 0.28 * difficulty - 0.12 * p.minimum))
    lost = task["progress"] * (1 - task["contextTransferability"]) * task["handoffFriction"]
    quality = (
        0.68 * scores @ p.weight
        + 0.32 * scores.min(1)
        + p.pair_sum(world.pair)
        - 0.025 * p.extra**2
        - lost * p.handoff
    )
    latency = p.makespan(p.pace * p.weight) * (1 + task["coordinationOverhead"] * p.extra)
    return scores, quality, p.members @ (p.quote * world.cost_factor), latency


def geometric_physics(world, task, difficulty, p):
    """The equations behind the published SAGE 0.3 table: cost follows workload."""
    scores = _logistic(8.5 * (p.skill**1.35 - 0.36 - 0.38 * difficulty - 0.16 * p.minimum**2))
    fit = np.exp(p.pair_sum(world.pair) / np.maximum(1, p.extra * (p.extra + 1) / 2))
    lost = 0.03 + 0.14 * task["progress"] ** 0.5 * (1 - task["contextTransferability"]) ** 2
    quality = (
        (0.72 * np.exp(np.log(scores) @ p.weight) + 0.28 * scores.min(1))
        * fit
        / (1 + 0.055 * p.extra**1.7)
        * (1 - lost * p.handoff)
    )
    cost = (0.22 * world.startup_factor * p.working + 0.78 * world.cost_factor * p.share**0.82) @ p.quote
    latency = p.makespan(70 + p.pace * p.weight**0.72) * (1 + 0.035 * p.extra**1.5)
    return scores, quality, cost, latency


def cascade_physics(world, task, difficulty, p):
    """Weak upstream work drags down what builds on it; quality is a harmonic mean."""
    scores = p.skill ** (0.5 + 1.6 * difficulty)
    for j in p.order:
        for d in p.needs[j]:
            scores[:, j] *= 0.75 + 0.25 * scores[:, d]
    kept = 1 - 0.3 * task["progress"] * (1 - task["contextTransferability"]) * p.handoff
    quality = kept * (1 + p.pair_sum(world.pair)) * 0.97**p.extra / ((1 / scores) @ p.weight)
    cost = (0.6 * p.members + 0.4 * p.share) @ (p.quote * world.cost_factor)
    latency = p.makespan(p.pace * p.weight) + 400 * task["coordinationOverhead"] * p.extra
    return scores, quality, cost, latency
