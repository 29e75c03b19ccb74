"""Where an orchestration stands, folded from its log. It has no `await`, clock or file."""

import msgspec

from dsh_sidecar.orchestration.records import (
    Attempt,
    Brief,
    Call,
    Clock,
    Ending,
    Journaled,
    Record,
    Round,
)
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import RequirementResult
from dsh_sidecar.protocol.sage import ExecutionState, RouteInput, Task
from dsh_sidecar.sage.evidence import PlanRecord, StepRecord


class Ledger:
    def __init__(self, brief: Brief, first: Round, call: Call) -> None:
        self.brief = brief
        self.task: Task = brief.request.task
        self.requirements = {each.name: each for each in self.task.requirements}
        self.positions = {name: position for position, name in enumerate(self.requirements)}
        self.created_at = call.at
        self.call = call
        self.rounds: list[Round] = []
        self.attempts: dict[str, Attempt] = {}
        self.latest: dict[str, Attempt] = {}
        self.elapsed_ms = 0.0
        self.ending: Ending | None = None
        self.events: list[Event] = []
        self._start = brief.request.state or ExecutionState()
        self._steps: list[dict[str, StepRecord]] = []
        self.apply(first)

    def apply(self, record: Record) -> None:
        match record:
            case Round():
                self.rounds.append(record)
                self._steps.append({step.requirement: step for step in record.plan.steps})
            case Call():
                self.call = record
            case Attempt():
                self.attempts[record.key] = self.latest[record.requirement] = record
            case Clock():
                self.elapsed_ms = record.elapsed_ms
            case Ending():
                self.ending = record
            case Journaled():
                self.events += record.events

    @property
    def budget(self) -> float:
        return self.task.budget or self.call.config.default_budget

    @property
    def deadline_ms(self) -> float:
        return self.task.deadline_ms or self.call.config.default_deadline_ms

    @property
    def spent(self) -> float:
        """Work that was done with no measure of its cost is charged at its quote."""
        return sum(
            self._quoted_cost(attempt) if attempt.cost is None else attempt.cost
            for attempt in self.attempts.values()
            if attempt.cost is not None or (attempt.result and attempt.result.latency_ms is not None)
        )

    def current(self, requirement: str) -> Attempt | None:
        """The attempt of this round, if it has begun."""
        attempt = self.latest.get(requirement)
        return attempt if attempt and attempt.round == len(self.rounds) - 1 else None

    def result(self, requirement: str) -> RequirementResult | None:
        attempt = self.latest.get(requirement)
        return attempt.result if attempt else None

    def is_complete(self, requirement: str) -> bool:
        if result := self.result(requirement):
            return result.status == "completed"
        return requirement in self._start.completed_requirements

    def unfinished(self) -> list[str]:
        return [name for name in self.requirements if not self.is_complete(name)]

    def plan_of(self, attempt: Attempt) -> PlanRecord:
        return self.rounds[attempt.round].plan.of_step(self._steps[attempt.round][attempt.requirement])

    def remaining_request(self) -> RouteInput:
        """What is left of the task, its budget and its time, and who has failed it."""
        known = {agent.agent_id for agent in self.call.config.agents}
        failures = [each.agent_id for each in self.attempts.values() if each.retry == "another"]
        done = [each for each in self.task.requirements if self.is_complete(each.name)]
        last = self.rounds[-1].decision
        state = ExecutionState(
            active_agents=[agent for agent in last.agents if agent in known],
            active_mode=last.mode,
            completed_requirements=[each.name for each in done],
            progress=sum(each.weight for each in done) / sum(each.weight for each in self.task.requirements),
            transferable_context=self._start.transferable_context,
            failed_agents=sorted(known.intersection([*self._start.failed_agents, *failures])),
            failure_count=self._start.failure_count + len(failures),
        )
        task = msgspec.structs.replace(
            self.task, budget=self.budget - self.spent, deadline_ms=self.deadline_ms - self.elapsed_ms
        )
        return RouteInput(task, [bid for bid in self.brief.request.bids if bid.agent_id in known], state)

    def _quoted_cost(self, attempt: Attempt) -> float:
        quote = self.rounds[attempt.round].plan.quotes[attempt.agent_id]
        return quote.cost * self._steps[attempt.round][attempt.requirement].share


def replay(records: list[Record]) -> Ledger | None:
    """None for a log that was cut short before any work could start."""
    match records:
        case [Brief() as brief, Round() as first, Call() as call, *rest]:
            ledger = Ledger(brief, first, call)
            for record in rest:
                ledger.apply(record)
            return ledger
    return None
