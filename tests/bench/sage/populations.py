"""The eight worlds: their agents and their tasks."""

import random

import numpy as np

from tests.bench.sage.physics import additive_physics, cascade_physics, geometric_physics
from tests.bench.sage.world import TOPICS, World

NAMES = ("classic", "geometric", "noisy", "liars", "drift", "binary", "crowd", "newcomer")


def _cases(rng, steps, budgets, deadlines):
    """The order of the draws is fixed: "classic" must meet the published benchmark's tasks."""
    out = []
    for step in range(steps):
        topics = rng.sample(TOPICS, rng.choices(range(1, 5), (0.18, 0.36, 0.32, 0.14))[0])
        sizes = [rng.uniform(0.6, 1.4) for _ in topics]
        reqs = []
        for j, topic in enumerate(topics):
            parents = [topics[rng.randrange(j)]] if j > 0 and rng.random() < 0.48 else []
            reqs.append(
                {
                    "name": topic,
                    "weight": sizes[j] / sum(sizes),
                    "minimum": rng.uniform(0.58, 0.78),
                    "dependsOn": parents,
                }
            )
        task = {
            "taskId": f"task-{step}",
            "requirements": reqs,
            "value": 1.0,
            "requiredPermissions": ["secure" if rng.random() < 0.12 else "public"],
            "budget": rng.choice(budgets),
            "deadlineMs": rng.choice(deadlines),
        }
        for key, low, high in (
            ("riskTolerance", 0.2, 0.8),
            ("progress", 0.0, 0.85),
            ("handoffFriction", 0.15, 0.35),
            ("coordinationOverhead", 0.02, 0.12),
            ("contextTransferability", 0.35, 0.90),
        ):
            task[key] = rng.uniform(low, high)
        out.append((task, rng.uniform(0.15, 0.85)))
    return out


def _card(name, skills, cost, latency, secure):
    return {
        "agentId": name,
        "skills": {t: round(float(s), 2) for t, s in zip(TOPICS, skills, strict=True)},
        "cost": cost,
        "latencyMs": latency,
        "permissions": ["public"] + ["secure"] * bool(secure),
    }


def _symmetric(size, upper):
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1)] = upper
    return matrix + matrix.T


def _published(name, seed, steps):
    cards = [
        _card("generalist", (0.72, 0.74, 0.58, 0.66, 0.80), 0.05, 900, True),
        _card("coder", (0.97, 0.43, 0.31, 0.60, 0.45), 0.09, 1150, False),
        _card("researcher", (0.42, 0.97, 0.51, 0.38, 0.83), 0.08, 1350, False),
        _card("vision", (0.38, 0.58, 0.97, 0.35, 0.47), 0.10, 1100, False),
        _card("reviewer", (0.62, 0.76, 0.40, 0.94, 0.91), 0.06, 800, True),
    ]
    cases = _cases(random.Random(seed), steps, (0.12, 0.20, 0.32, 0.45), (900, 1400, 2200, 3200))
    if name == "classic":
        skill = [
            [68, 70, 55, 61, 82],
            [94, 36, 28, 51, 42],
            [38, 93, 48, 34, 88],
            [33, 51, 91, 31, 44],
            [57, 72, 36, 90, 95],
        ]
        pair = _symmetric(5, (0.045, 0.03, 0.02, 0.055, -0.025, 0.015, 0.035, 0.025, 0.05, -0.015))
        return World(
            name,
            seed,
            cards,
            np.array(skill) / 100,
            np.array((1.02, 1.18, 0.97, 1.08, 0.94)),
            np.array((1.04, 1.12, 1.20, 0.96, 0.90)),
            pair,
            additive_physics,
            cases,
        )
    skill = [
        [58, 82, 43, 74, 69],
        [88, 55, 22, 46, 61],
        [50, 84, 65, 31, 91],
        [29, 46, 89, 56, 35],
        [71, 62, 54, 82, 86],
    ]
    pair = _symmetric(5, np.log((1.03, 0.94, 1.0, 1.06, 0.88, 1.05, 0.98, 0.96, 1.04, 0.90)))
    return World(
        name,
        seed,
        cards,
        np.array(skill) / 100,
        np.array((1.08, 0.96, 1.02, 1.12, 0.98)),
        np.array((1.04, 1.16, 1.23, 0.91, 0.87)),
        pair,
        geometric_physics,
        cases,
        startup_factor=np.array((0.92, 1.15, 0.86, 1.04, 0.80)),
    )


def _market(name, seed, steps):
    """A new population for each seed. Only random.Random is used, so it is stable."""
    rng = random.Random(f"market/{seed}")
    size = {"crowd": 20, "newcomer": 7}.get(name, 6)

    def draw(low, high, *shape):
        return np.array([rng.uniform(low, high) for _ in range(int(np.prod(shape)))]).reshape(shape)

    skill = draw(0.30, 0.75, size, 5)
    skill[0] = draw(0.55, 0.75, 5)
    for i in range(1, size):
        skill[i, rng.sample(range(5), rng.choice((1, 2)))] = rng.uniform(0.80, 0.97)
    claimed = skill + draw(-0.08, 0.10, size, 5)
    cost_factor, time_factor = draw(0.9, 1.2, size), draw(0.85, 1.2, size)
    if name == "liars":  # two boast and overrun their quotes, two undersell themselves
        claimed[1:3], claimed[3:5] = draw(0.85, 0.99, 2, 5), 0.6 * skill[3:5]
        cost_factor[1:3], time_factor[1:3] = draw(1.3, 1.8, 2), draw(1.2, 1.6, 2)
    if name == "newcomer":  # strong everywhere, with an ordinary card
        skill[-1], claimed[-1] = draw(0.80, 0.95, 5), draw(0.60, 0.75, 5)
    claimed = np.clip(claimed, 0.05, 0.99)
    cards = [_card("host", claimed[0], 0.05, 900, True)]
    cards += [
        _card(f"peer{i:02}", claimed[i], round(rng.uniform(0.04, 0.11), 3), rng.randrange(700, 1400), i % 2)
        for i in range(1, size)
    ]
    world = World(
        name,
        seed,
        cards,
        skill,
        cost_factor,
        time_factor,
        _symmetric(size, draw(-0.04, 0.04, size * (size - 1) // 2)),
        cascade_physics,
        _cases(rng, steps, (0.15, 0.25, 0.35, 0.50), (1200, 1600, 2400, 3200)),
        noise=0.10,
        success_only=name == "binary",
    )
    if name == "drift":  # half way, each topic's best peer trades places with a random other
        later = skill.copy()
        for t in range(5):
            top = 1 + int(skill[1:, t].argmax())
            other = rng.choice([i for i in range(1, size) if i != top])
            later[[top, other], t] = skill[[other, top], t]
        world.shift = (steps // 2, later)
    if name == "newcomer":
        world.joins = {size - 1: 2 * steps // 5}
    return world


def build(name, seed, steps=500):
    if name not in NAMES:
        raise ValueError(f"no world {name!r}; choose from {NAMES}")
    return (_published if name in NAMES[:2] else _market)(name, seed, steps)
