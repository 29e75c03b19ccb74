"""What is remembered of each lane: its latest attempts one by one, and sums over all of them.

The order of lanes needs single attempts, because whether one would have fitted depends on the cap of
the run at hand. Nothing here loads numpy.
"""

from math import exp
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, field
from msgspec.structs import replace

from dsh_sidecar.protocol.sage import LARGEST, Amount
from dsh_sidecar.sage.evidence import Evidence
from dsh_sidecar.sage.quantities import COST, SCORE, TIME
from dsh_sidecar.sage.snapshot import BetaSnapshot, observed
from dsh_sidecar.sage.state import AgentMemory, Count, LearnerState
from dsh_sidecar.sage.tallies import Quantity, Tallies, joint_name
from dsh_sidecar.stored import Stored

KEPT_TRIALS = 100

TrialResult = Literal["passed", "failed", "no_verdict", "cost_cap", "time_cap"]


class Trial(Stored):
    """One attempt. `failuresBefore` counts the lanes that had failed its goal, and `at` is the history's clock."""

    lane: str
    run_id: str
    number: int
    result: TrialResult
    failures_before: Count = 0
    cost: Amount | None = None
    active_ms: Amount | None = None
    at: Count = 0


class Totals(Stored):
    """`costed` and `timed` count the attempts whose cost or time is known."""

    attempts: Amount = 0.0
    verdicts: Amount = 0.0
    passes: Amount = 0.0
    costed: Amount = 0.0
    costed_passes: Amount = 0.0
    cost: Amount = 0.0
    timed: Amount = 0.0
    active_ms: Amount = 0.0

    def add(self, count: float, score: float | None, cost: float | None, active_ms: float | None) -> None:
        """`count` attempts with these means. Without a `score`, they had no verdict."""
        passes = count * (score or 0.0)
        self.attempts += count
        self.verdicts += count * (score is not None)
        self.passes += passes
        if cost:
            self.costed += count
            self.costed_passes += passes
            self.cost += count * cost
        if active_ms:
            self.timed += count
            self.active_ms += count * active_ms
        # A sum past the bound would be stored but could not be read back.
        for name in self.__struct_fields__:
            setattr(self, name, min(getattr(self, name), LARGEST))


class LaneMemory(Stored):
    """`totals` holds everything. `reported` is the part of it that came as reports or imports, not as trials."""

    trials: Annotated[list[Trial], Meta(max_length=KEPT_TRIALS)] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    reported: Totals = field(default_factory=Totals)
    reported_at: Count = 0


class LaneFigures(NamedTuple):
    """A figure is None until something has measured it."""

    attempts: int
    pass_rate: float | None
    cost_per_solved_usd: float | None
    mean_active_ms: int | None


class LaneHistory(Stored):
    """`clock` counts the trials of all lanes. Any agent may become a lane, so reports of each are summed."""

    clock: Count = 0
    lanes: dict[str, LaneMemory] = field(default_factory=dict)

    @classmethod
    def of(cls, state: LearnerState) -> "LaneHistory":
        """For a learner that was saved without a history: what its sums of evidence say of each agent."""
        history = cls()
        for agent_id, agent in state.agents.items():
            if agent.outcomes or agent.timed_outcomes:
                history._report(agent_id, *_summary(Tallies(state), agent_id, agent))
        return history

    def add(self, trial: Trial) -> None:
        self.clock = min(self.clock + 1, int(LARGEST))
        memory = self.lanes.setdefault(trial.lane, LaneMemory())
        memory.trials = [*memory.trials[1 - KEPT_TRIALS :], replace(trial, at=self.clock)]
        score = {"passed": 1.0, "failed": 0.0}.get(trial.result)
        memory.totals.add(1, score, trial.cost, trial.active_ms)

    def overturn(self, trial: Trial) -> None:
        """Makes a failure of `trial`, which is as it was added."""
        memory = self.lanes.get(trial.lane, LaneMemory())
        key = trial.run_id, trial.number
        kept = next((each for each in memory.trials if (each.run_id, each.number) == key), None)
        if kept is None and len(memory.trials) < KEPT_TRIALS:
            # It cannot have been crowded out, so it is from before a reset. The failure is news all the same.
            self.add(replace(trial, result="failed"))
            return
        was, totals = (kept or trial).result, memory.totals
        if kept:
            kept.result = "failed"
        if was == "passed":
            totals.passes = max(totals.passes - 1, 0.0)
            totals.costed_passes = max(totals.costed_passes - bool(trial.cost), 0.0)
        elif was != "failed":
            totals.verdicts = min(totals.verdicts + 1, totals.attempts)

    def add_report(self, evidence: Evidence) -> None:
        """A team's cost and time say nothing of any one member's."""
        outcome, workers = evidence.outcome, evidence.plan.workers
        spent = (outcome.actual_cost, outcome.actual_latency_ms) if len(workers) == 1 else (None, None)
        for agent_id in workers:
            scores = [evidence.score_of(step) for step in evidence.plan.steps if step.agent_id == agent_id]
            mean = sum(outcome.success if score is None else score for score in scores) / len(scores)
            self._report(agent_id, evidence.weight or 1.0, mean if evidence.weight else None, *spent)

    def absorb(self, snapshot: BetaSnapshot) -> None:
        for agent_id, belief in observed(snapshot.reliability):
            self._report(agent_id, belief.observations, belief.average, None, None)

    def figures(self, lane: str) -> LaneFigures:
        totals = self.lanes.get(lane, LaneMemory()).totals
        return LaneFigures(
            round(totals.attempts),
            min(totals.passes / totals.verdicts, 1.0) if totals.verdicts else None,
            totals.cost / totals.costed_passes if totals.costed_passes >= 0.5 else None,
            round(totals.active_ms / max(totals.timed, 1e-9)) if totals.timed else None,
        )

    def _report(
        self, agent_id: str, count: float, score: float | None, cost: float | None, active_ms: float | None
    ) -> None:
        memory = self.lanes.setdefault(agent_id, LaneMemory())
        memory.reported_at = self.clock
        for totals in (memory.totals, memory.reported):
            totals.add(count, score, cost, active_ms)


def _summary(
    tallies: Tallies, agent_id: str, agent: AgentMemory
) -> tuple[float, float | None, float | None, float | None]:
    """The number of an agent's outcomes, and their mean score, cost and time."""

    def mean(quantity: Quantity) -> float | None:
        sums = [tallies.evidence(quantity, joint_name(agent_id, skill)) for skill in agent.skills]
        precision = sum(precision for precision, _ in sums)
        return sum(total for _, total in sums) / precision if precision else None

    def measured(quantity: Quantity, quote: float) -> float | None:
        log_factor = mean(quantity)
        return None if log_factor is None else quote * exp(min(log_factor, 60.0))

    score, card = mean(SCORE), agent.card
    return (
        agent.outcomes or agent.timed_outcomes,
        None if score is None else min(max(score, 0.0), 1.0),
        measured(COST, card.cost) if card else None,
        measured(TIME, card.latency_ms) if card else None,
    )
