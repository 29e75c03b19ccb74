"""Runs a router through a world.

A router is built by `make(agents, incumbent_id, seed, weights)` and offers `route(task)`, which gives
a decision or None to refuse, `record(decision, outcome)` and `add_agent(agent)`. All of these are
camelCase dicts, and no hidden value is among them. Regret is the oracle's utility minus the router's,
both taken on noise-free values, so noise affects only what the router is told. A refusal is played as
the incumbent going on alone.
"""

import random

import numpy as np

from tests.bench.sage.world import MAX_TEAM


def _checked(world, step, decision):
    """Turn a decision into arrays for judge(), rejecting anything illegal."""
    index = {a["agentId"]: i for i, a in enumerate(world.agents)}
    team = [index[a] for a in decision["agents"]]
    owners = [index[decision["assignments"][r["name"]]] for r in world.cases[step][0]["requirements"]]
    shaped = {
        "self": team == [0],
        "handoff": len(team) == 1 and team != [0],
        "collaborate": 0 in team and 2 <= len(set(team)) == len(team) <= MAX_TEAM,
    }[decision["mode"]]
    if not (shaped and set(owners) <= set(team) <= set(world.allowed(step))):
        raise ValueError(f"illegal decision at step {step}: {decision}")
    members = np.zeros((1, len(index)), bool)
    members[0, team] = True
    return np.array([owners]), members, np.array([decision["mode"] == "handoff"])


def _feedback(world, rng, names, decision, quality, cost, latency, scores):
    if world.success_only:
        return {"success": float(rng.random() < quality)}

    def blur(x):
        return min(1.0, max(0.0, float(x) + rng.gauss(0, world.noise)))

    def jitter(x):
        return float(x) * rng.lognormvariate(-(world.noise**2) / 2, world.noise)

    seen = {name: blur(s) for name, s in zip(names, scores, strict=True)}
    owned = {a: [seen[n] for n in names if decision["assignments"][n] == a] for a in decision["agents"]}
    return {
        "success": blur(quality),
        "requirementScores": seen,
        "agentScores": {a: sum(s) / len(s) if s else 0.5 for a, s in owned.items()},
        "actualCost": jitter(cost),
        "actualLatencyMs": jitter(latency),
    }


def play(world, make):
    """Run one router through one world. Rates are shares of all tasks."""
    host = world.agents[0]["agentId"]
    router = make([a for i, a in enumerate(world.agents) if i not in world.joins], host, world.seed, {})
    rng = random.Random(f"feedback/{world.seed}")
    log = []
    for step, (task, _) in enumerate(world.cases):
        for i, first in world.joins.items():
            if first == step:
                router.add_agent(world.agents[i])
        names = [r["name"] for r in task["requirements"]]
        answer = router.route(task)
        decision = answer or {"mode": "self", "agents": [host], "assignments": dict.fromkeys(names, host)}
        utility, quality, cost, latency, scores = (
            x[0] for x in world.judge(step, *_checked(world, step, decision))
        )
        if answer:
            router.record(answer, _feedback(world, rng, names, answer, quality, cost, latency, scores))
        log.append((utility, latency > task["deadlineMs"], cost > task["budget"]))
    utility, late, over_budget = np.array(log, float).T
    best, solvable = world.oracle
    return {
        "utility": utility.mean(),
        "oracle": best.mean(),
        "regret": (best - utility).mean(),
        "regretFirst100": (best - utility)[:100].mean(),
        "miss": np.maximum(late, over_budget).mean(),
        "avoidableMiss": (np.maximum(late, over_budget) * solvable).mean(),
        "regretByTask": best - utility,
    }
