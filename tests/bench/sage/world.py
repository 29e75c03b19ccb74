"""A world of agents with hidden abilities, and the oracle that knows them.

A task's utility is quality - 0.22 cost/budget - 0.10 latency/deadline - 0.40 relative lateness.
The oracle knows every hidden value, the task's difficulty included, and tries every assignment of
permitted agents whose true cost and latency fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

TOPICS = ("code", "research", "vision", "security", "writing")
MAX_TEAM = 4


@dataclass
class World:
    name: str
    seed: int
    agents: list[dict]  # public cards; the first is the incumbent
    skill: np.ndarray  # true skill [agent, topic]
    cost_factor: np.ndarray  # true / quoted
    time_factor: np.ndarray
    pair: np.ndarray  # symmetric pair effect; the physics gives it meaning
    physics: Callable
    cases: list[tuple[dict, float]]  # (task, hidden difficulty)
    startup_factor: np.ndarray | None = None
    noise: float = 0.0  # s.d. of reported scores
    success_only: bool = False
    shift: tuple[int, np.ndarray] | None = None  # (step, skills from then on)
    joins: dict[int, int] = field(default_factory=dict)  # agent index -> first step

    def skills_at(self, step):
        return self.shift[1] if self.shift and step >= self.shift[0] else self.skill

    def allowed(self, step):
        need = set(self.cases[step][0]["requiredPermissions"])
        return [
            i
            for i, a in enumerate(self.agents)
            if self.joins.get(i, 0) <= step and need <= set(a["permissions"])
        ]

    def judge(self, step, owners, members, handoff):
        """Score N plans: owners [N, R] agent indices, members [N, A] bool, handoff [N] bool."""
        task, difficulty = self.cases[step]
        plans = Plans(self, step, owners, members, handoff)
        scores, quality, cost, latency = self.physics(self, task, difficulty, plans)
        quality = np.clip(quality, 0, 1)
        used = latency / task["deadlineMs"]
        utility = quality - 0.22 * cost / task["budget"] - 0.10 * used - 0.40 * np.maximum(0, used - 1)
        return utility, quality, cost, latency, scores

    def all_plans(self, step):
        """Every assignment, as the cheapest legal team. A lone peer appears twice: as a
        handoff, and as a collaboration in which the incumbent is paid but owns nothing."""
        ids = np.array(self.allowed(step))
        width = len(self.cases[step][0]["requirements"])
        owners = ids[np.indices((len(ids),) * width).reshape(width, -1).T]
        members = np.zeros((len(owners), len(self.agents)), bool)
        members[np.arange(len(owners))[:, None], owners] = True
        lone = (members.sum(1) == 1) & ~members[:, 0]
        led = members.copy()
        led[:, 0] = True
        legal = (led.sum(1) <= MAX_TEAM) & (0 in ids)
        return (
            np.vstack([owners[legal], owners[lone]]),
            np.vstack([led[legal], members[lone]]),
            np.arange(legal.sum() + lone.sum()) >= legal.sum(),
        )

    @cached_property
    def oracle(self):
        """At each step, the best utility among plans that fit (or among all), and whether any fits."""
        best = []
        for step, (task, _) in enumerate(self.cases):
            utility, _, cost, latency, _ = self.judge(step, *self.all_plans(step))
            fits = (cost <= task["budget"]) & (latency <= task["deadlineMs"])
            best.append(((utility[fits] if fits.any() else utility).max(), fits.any()))
        return np.array(best, float).T


class Plans:
    """What every physics needs to know about a batch of plans."""

    def __init__(self, world, step, owners, members, handoff):
        self.reqs = world.cases[step][0]["requirements"]
        self.owners, self.members, self.handoff = owners, members, handoff
        self.rows = np.arange(len(owners))
        weight = np.array([r["weight"] for r in self.reqs])
        self.weight = weight / weight.sum()
        self.minimum = np.array([r["minimum"] for r in self.reqs])
        self.skill = world.skills_at(step)[owners, [TOPICS.index(r["name"]) for r in self.reqs]]
        self.share = np.zeros(members.shape)
        for j, w in enumerate(self.weight):
            self.share[self.rows, owners[:, j]] += w
        self.working = (self.share > 0).astype(float)
        self.extra = self.working.sum(1) - 1
        self.quote = np.array([a["cost"] for a in world.agents])
        self.pace = (np.array([a["latencyMs"] for a in world.agents]) * world.time_factor)[owners]
        position = {r["name"]: j for j, r in enumerate(self.reqs)}
        self.needs = [[position[d] for d in r["dependsOn"]] for r in self.reqs]
        depth = []
        for needs in self.needs:  # generated tasks list dependencies first
            depth.append(1 + max((depth[d] for d in needs), default=0))
        self.order = sorted(position.values(), key=lambda j: (depth[j], self.reqs[j]["name"]))

    def pair_sum(self, matrix):
        return ((self.working @ matrix) * self.working).sum(1) / 2

    def makespan(self, duration):
        free, done = np.zeros(self.members.shape), np.zeros(duration.shape)
        for j in self.order:
            who = self.owners[:, j]
            start = free[self.rows, who]
            for d in self.needs[j]:
                start = np.maximum(start, done[:, d])
            free[self.rows, who] = done[:, j] = start + duration[:, j]
        return done.max(1)
