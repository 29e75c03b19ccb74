"""Where an orchestration stands, folded from its log. It has no `await`, clock or file."""

from typing import Any

from msgspec.structs import replace

from dsh_sidecar.orchestration.records import (
    Brief,
    Conclusion,
    Journaled,
    Record,
    Round,
    Step,
    Submitted,
    TimeWorked,
    reread,
)
from dsh_sidecar.orchestration.submission import Submission
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import RequirementResult
from dsh_sidecar.protocol.sage import SMALLEST, ExecutionState, RouteInput
from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.text import duration


class State:
    """`steps` holds those that have begun or ended, by key, and `latest` each requirement's newest."""

    def __init__(self, brief: Brief, first: Round, submission: Submission, created_at: int) -> None:
        self._request = reread(brief.request, RouteInput)
        self._start = self._request.state or ExecutionState()
        self._plans: list[dict[str, PlanRecord]] = []
        self.brief = brief
        self.route_id = brief.route_id
        self.task = self._request.task
        self.requirements = {each.name: each for each in self.task.requirements}
        self.submission = submission
        self.created_at = created_at
        self.rounds: list[Round] = []
        self.steps: dict[str, Step] = {}
        self.latest: dict[str, Step] = {}
        self.elapsed_ms = 0.0
        self.conclusion: Conclusion | None = None
        self.events: list[Event] = []
        self.apply(first)

    def apply(self, record: Record) -> None:
        match record:
            case Round(plan=plan):
                self.rounds.append(record)
                self._plans.append({each.requirement: plan.of_step(each) for each in plan.steps})
            case Step():
                self.steps[record.key] = self.latest[record.requirement] = record
            case TimeWorked():
                self.elapsed_ms = record.elapsed_ms
            case Conclusion():
                self.conclusion = record
            case Journaled():
                self.events += record.events

    @property
    def budget(self) -> float:
        return self.task.budget or self.submission.config.default_budget

    @property
    def deadline_ms(self) -> float:
        return self.task.deadline_ms or self.submission.config.default_deadline_ms

    @property
    def spent(self) -> float:
        """Work that was done with no measure of its cost is charged at its quote."""
        return sum(
            self._quoted_cost(step) if step.cost is None else step.cost
            for step in self.steps.values()
            if step.cost is not None or (step.result and step.result.latency_ms is not None)
        )

    def at_limit(self) -> Conclusion | None:
        """Finished work may reach a limit, but not pass it."""
        spent, has_work = round(self.spent, 12), bool(self.unfinished())
        if spent > self.budget or (spent == self.budget and has_work):
            words = f"Stopped at the budget: {spent:.4g} of {self.budget:g} was spent."
            return Conclusion("failed", words, cause="budget")
        if self.elapsed_ms >= self.deadline_ms:
            return Conclusion(
                "failed", f"Stopped at the deadline of {duration(self.deadline_ms)}.", cause="deadline"
            )
        return None

    def step(self, name: str) -> Step:
        """The requirement's step in this round, whether or not it has begun."""
        number = len(self.rounds) - 1
        if (step := self.latest.get(name)) and step.round == number:
            return step
        agent_id = self.rounds[-1].decision.assignments[name]
        agent, key = (
            self.submission.agent(agent_id),
            f"{self.route_id}/{number}/{[*self.requirements].index(name)}",
        )
        return Step(key, number, name, agent_id, is_baro=agent is None or agent.is_baro)

    def round_steps(self) -> list[Step]:
        """In an order in which they can be run."""
        return [self.step(each.requirement) for each in self.rounds[-1].decision.schedule]

    def stopped(self, step: Step, **details: Any) -> Step:
        """The step as it ends when the orchestration does so first."""
        assert self.conclusion
        words = f"The orchestration ended before this was done. {self.conclusion.diagnostic}"
        return step.undone("aborted", "SAGE_ORCHESTRATION_STOPPED", words, **details)

    def result(self, name: str) -> RequirementResult | None:
        step = self.latest.get(name)
        return step.result if step else None

    def is_complete(self, name: str) -> bool:
        if result := self.result(name):
            return result.status == "completed"
        return name in self._start.completed_requirements

    def unfinished(self) -> list[str]:
        return [name for name in self.requirements if not self.is_complete(name)]

    def built_on(self, name: str) -> list[Step]:
        """The steps that a requirement depends on, however indirectly, in the order in which they began."""
        needed = self._needs(name)
        # What the caller did itself is in its checkout, like a child's work.
        callers = [Step("", 0, each, "", is_baro=False) for each in needed - self.latest.keys()]
        return callers + [
            s for s in self.steps.values() if s.requirement in needed and s is self.latest[s.requirement]
        ]

    def allowance(self, name: str) -> float:
        """What a run may spend, so that all the runs under way cannot pass the budget between them.

        It shares what is left with the steps that may work beside it. Each gets its quote, and an equal
        part of what is over.
        """
        own, later, sharing, left = self.step(name), {name}, [], self.budget - self.spent
        for step in self.round_steps():
            if later.intersection(self.requirements[step.requirement].depends_on):
                later.add(step.requirement)
            elif step.result or step.agent_id == own.agent_id:
                continue
            elif step.allowance:
                left -= max(step.allowance - (step.cost or 0), 0)
            else:
                sharing.append(step)
        quote, quotes = self._quoted_cost(own), sum(map(self._quoted_cost, [own, *sharing]))
        spare = (left - quotes) / (len(sharing) + 1)
        return max(quote + spare if spare >= 0 else left * quote / (quotes or 1), SMALLEST)

    def plan_of(self, step: Step) -> PlanRecord:
        return self._plans[step.round][step.requirement]

    def remaining_request(self) -> RouteInput:
        """What is left of the task, its budget and its time, and who has failed it."""
        known = {agent.agent_id for agent in self.submission.config.agents}
        failures = [each.agent_id for each in self.steps.values() if each.retry == "another"]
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
        task = replace(
            self.task, budget=self.budget - self.spent, deadline_ms=self.deadline_ms - self.elapsed_ms
        )
        return RouteInput(task, [bid for bid in self._request.bids if bid.agent_id in known], state)

    def _needs(self, name: str) -> set[str]:
        needed, newest = set[str](), {name}
        while newest := {need for each in newest for need in self.requirements[each].depends_on} - needed:
            needed |= newest
        return needed

    def _quoted_cost(self, step: Step) -> float:
        plan = self.plan_of(step)
        return plan.quotes[step.agent_id].cost * plan.steps[0].share


def replay(records: list[Record]) -> State | None:
    """None for a log that was cut short before any work could start."""
    match records:
        case [Brief() as brief, Round() as first, Submitted(at=created_at), *rest]:
            newest = next(each for each in reversed(records) if isinstance(each, Submitted))
            state = State(brief, first, Submission.recalled(newest), created_at)
            for record in rest:
                state.apply(record)
            return state
    return None
