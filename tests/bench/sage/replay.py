"""Replays recorded outcomes of real models."""

import csv
import random
from dataclasses import dataclass

import numpy as np


@dataclass
class Table:
    agents: list[str]
    category: list[str]  # one for each task
    success: np.ndarray  # [task, agent]
    cost: np.ndarray


def load_table(path):
    """Read a complete task x agent CSV with columns task, category, agent, success, cost_usd."""
    with open(path, newline="") as handle:
        rows = {(r["category"], r["task"], r["agent"]): r for r in csv.DictReader(handle)}
    tasks, agents = sorted({k[:2] for k in rows}), sorted({k[2] for k in rows})
    success, cost = (
        np.array([[float(rows[(*t, a)][column]) for a in agents] for t in tasks])
        for column in ("success", "cost_usd")
    )
    return Table(agents, [t[0] for t in tasks], success, cost)


def replay(table, make, seed, worth, pool=8, informed=False):
    """Route shuffled one-requirement tasks among `pool` agents drawn by the seed.

    Utility is success - dollars / worth, and the router's weights say so. Each card quotes the
    agent's mean cost; its skills are all 0.7 or, if `informed`, its overall success rate.
    Returns the regret against the best agent for each category in hindsight.
    """
    rng = random.Random(f"replay/{seed}")
    chosen = rng.sample(range(len(table.agents)), pool)
    success, cost = table.success[:, chosen], table.cost[:, chosen]
    gain = success - cost / worth
    kinds, category, budget = sorted(set(table.category)), np.array(table.category), 100.0
    cards = [
        {
            "agentId": table.agents[a],
            "cost": float(cost[:, i].mean()),
            "latencyMs": 1000.0,
            "skills": dict.fromkeys(kinds, float(success[:, i].mean()) if informed else 0.7),
            "permissions": [],
        }
        for i, a in enumerate(chosen)
    ]
    index = {c["agentId"]: i for i, c in enumerate(cards)}
    router = make(cards, cards[0]["agentId"], seed, {"cost": budget / worth, "latency": 0.0})
    earned = []
    for t in rng.sample(range(len(gain)), len(gain)):
        kind = table.category[t]
        decision = router.route(
            {"taskId": f"t{t}", "budget": budget, "deadlineMs": 1e6, "requirements": [{"name": kind}]}
        )
        who = index[decision["assignments"][kind]]  # members without work cost nothing here
        earned.append(gain[t, who])
        router.record(
            decision,
            {
                "success": float(success[t, who]),
                "actualCost": float(cost[t, who]),
                "requirementScores": {kind: float(success[t, who])},
            },
        )
    ceiling = sum(gain[category == k].sum(0).max() for k in kinds) / len(gain)
    return float(ceiling - np.mean(earned))
