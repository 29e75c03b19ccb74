"""The utility of many plans at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dsh_sidecar.sage.effects import Floats, Indices
from dsh_sidecar.sage.problem import COST_MARGIN, DURATION, PRICE, SCORE, Problem, excess
from dsh_sidecar.sage.quantities import LEAST_TEAM_FACTOR


class Plans:
    """A batch of assignments among `width` agents. Column 0 is the incumbent's, if it may take part.

    `owners` is [step, plan]. `led` says of each plan whether the incumbent is a member.
    """

    def __init__(self, owners: Indices, led: NDArray[np.bool_], width: int) -> None:
        steps, count = owners.shape
        self.owners, self.led = owners, led
        # Flat positions: in an array of [step, agent], and in one of [agent, plan].
        self.cells = owners + np.arange(0, steps * width, width)[:, None]
        self.seats = owners * count + np.arange(count)
        self.working = np.zeros((width, count))
        self.working.ravel()[self.seats] = 1.0
        self.links = self.working.sum(0) - 1
        self.pairs = self.links * (self.links + 1) / 2
        self.leading = led * (1 - self.working[0])
        self.handoff = 1.0 - led


class Candidate(NamedTuple):
    """A scored plan. `overrun` is the share by which it passes the limits, margins included."""

    owners: list[int]
    led: bool
    overrun: float
    utility: float
    quality: float
    cost: float
    latency: float
    synergy: float
    switch_loss: float
    coordination_loss: float
    coverage: float
    risk: float
    uncertainty: float
    bonus: float

    @property
    def team(self) -> frozenset[int]:
        return frozenset([0, *self.owners] if self.led else self.owners)

    @property
    def rank(self) -> tuple[float, float]:
        return self.overrun, -self.utility


class Scorer:
    """Scores plans among some of a problem's agents, given as ascending columns."""

    def __init__(self, problem: Problem, columns: Sequence[int]) -> None:
        self._problem, self.columns = problem, columns
        self.table = problem.table.take(columns, 2)
        ids = {problem.ids[column]: seat for seat, column in enumerate(columns)}
        self._pair_effects = np.zeros((len(ids), len(ids)))
        for agent_id, seat in ids.items():
            for partner, effect in problem.learned.partners.get(agent_id, {}).items():
                if partner in ids:
                    self._pair_effects[seat, ids[partner]] = effect
        self._ids = ids

    def best(self, plans: Plans, count: int) -> list[Candidate]:
        """The best plan of each of the best `count` teams. Any that fits beats all that do not."""
        figures = self._figures(plans)
        found: dict[tuple[bool, frozenset[int]], Candidate] = {}
        for plan in np.lexsort((-figures[1], figures[0])).tolist():
            owners, led = plans.owners[:, plan].tolist(), bool(plans.led[plan])
            team = led, frozenset([0, *owners] if led else owners)
            if team not in found:
                columns = [self.columns[seat] for seat in owners]
                found[team] = Candidate(columns, led, *figures[:, plan].tolist())
                if len(found) == count:
                    break
        return list(found.values())

    def _figures(self, plans: Plans) -> Floats:
        """The numbers of a `Candidate`, as [number, plan]."""
        problem = self._problem
        task, learned, weights = problem.task, problem.learned, problem.config.weights
        chosen = self.table.reshape(len(self.table), -1).take(plans.cells, 1)
        sums = chosen[:SCORE].sum(1)
        (mean, shortfall, uncertainty, bonus), margins = sums[:COST_MARGIN], sums[COST_MARGIN:]

        synergy = ((self._pair_effects @ plans.working) * plans.working).sum(0)
        switch_loss = self._switch_loss(plans)
        teamwork = learned.per_link * plans.links + learned.per_pair * plans.pairs + synergy
        factor = teamwork + learned.per_switch * switch_loss + (1 + problem.length_effect)
        base = (1 - learned.weakest) * mean + learned.weakest * chosen[SCORE].min(0)
        quality = np.minimum(base * np.maximum(factor, LEAST_TEAM_FACTOR), 1.0)

        coordination_loss = task.coordination_overhead * plans.links
        cost = self._cost(plans, chosen[PRICE])
        latency = self._length(plans, chosen[DURATION]) * (1 + learned.overhead * coordination_loss)
        used = np.array([cost, latency]) / problem.limits
        overrun = problem.overrun(used, margins)
        risk = np.minimum(shortfall + excess(used * (1 + margins)), 1.0)

        worth, concerns = zip(
            (task.value, quality),
            (1.0, bonus),
            (-weights.cost, used[0]),
            (-weights.latency, used[1]),
            (-weights.risk * (1 - task.risk_tolerance / 2), risk),
            (-weights.handoff, switch_loss * plans.handoff),
            (-weights.coordination, coordination_loss),
            (-weights.uncertainty, uncertainty),
            strict=True,
        )
        # Not a matrix product, whose rounding differs between columns and would break ties at random.
        utility = (np.array(worth)[:, None] * np.array(concerns)).sum(0)
        losses = switch_loss, coordination_loss
        return np.array(
            [overrun, utility, quality, cost, latency, synergy, *losses, mean, risk, uncertainty, bonus]
        )

    def _cost(self, plans: Plans, prices: Floats) -> Floats:
        """A worker charges for its own steps, and at the same rate a flat part for the rest of the task."""
        problem, learned = self._problem, self._problem.learned
        shares = np.array(problem.shares).repeat(len(plans.led))
        loads = np.bincount(plans.seats.ravel(), shares).take(plans.seats)
        charges = prices * (learned.flat * problem.size / loads + (1 - learned.flat))
        cost: Floats = charges.sum(0) + learned.leading * problem.alone.item(PRICE, 0) * plans.leading
        return cost

    def _length(self, plans: Plans, durations: Floats) -> Floats:
        """The critical path: `graph.finish_times` for every plan."""
        free = np.zeros(plans.working.size)
        finishes = np.empty_like(durations)
        for step, after in enumerate(self._problem.after):
            seats = plans.seats[step]
            start = free[seats]
            if after:
                np.maximum(start, finishes.take(after, 0).max(0), out=start)
            free[seats] = np.add(start, durations[step], out=finishes[step])
        length: Floats = finishes.max(0)
        return length

    def _switch_loss(self, plans: Plans) -> Floats:
        """What is lost of the work under way by changing who does it."""
        task, state = self._problem.task, self._problem.state
        progress = task.progress if state.progress is None else state.progress
        portable = (
            task.context_transferability if state.transferable_context is None else state.transferable_context
        )
        at_stake = progress * task.handoff_friction
        active = set(state.active_agents)
        if not active:
            return plans.handoff * (at_stake * (1 - 0.65 * portable))
        is_active = np.array([agent_id in active for agent_id in self._ids], float)
        size = plans.links + 1 + plans.leading
        kept = is_active @ plans.working + is_active[0] * plans.leading
        changed = 1 - kept / (size + len(active) - kept)
        mode = np.where(plans.led, np.where(size > 1, "collaborate", "self"), "handoff")
        loss = (task.replan_friction + at_stake * (1 - portable) * changed) / (1 + state.failure_count)
        return np.where((changed == 0) & (mode == state.active_mode), 0.0, loss)
