"""What the learner is told. It holds names and numbers only, so it can be stored and replayed."""

from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from dsh_sidecar.protocol.base import Message, Name
from dsh_sidecar.protocol.sage import Agent, Amount, Fraction, Mode, Performance

# An `Amount` that has been multiplied by a load or a number of links.
Scaled = Annotated[float, Meta(ge=0, le=1e18)]

# An agent's score of its own work counts for this much of a verified result.
SELF_REPORT_WEIGHT = 0.3
# The level taken for a skill on which an agent has worked without declaring it.
UNSTATED_SKILL = 0.5


class StepRecord(Message):
    """`share` is of the whole task. `after` holds the positions of the earlier steps that it depends on."""

    requirement: Name
    skill: Name
    agent_id: Name
    declared: Fraction
    share: Annotated[float, Meta(gt=0, le=1)]
    after: list[int] = field(default_factory=list)


class ListPrice(Message):
    """An agent's configured price and time for a whole task."""

    cost: Amount
    latency_ms: Amount

    @classmethod
    def of(cls, agent: Agent) -> "ListPrice":
        return cls(agent.cost, agent.latency_ms)


class Quote(Message):
    """A member's card as its bid and its load changed it for one task, before anything learned is applied."""

    cost: Amount
    latency_ms: Scaled
    card: ListPrice


class PlanRecord(Message):
    """All that learning needs of a decision, whatever has become of the catalog since."""

    mode: Mode
    steps: list[StepRecord]
    quotes: dict[str, Quote]
    coordination_loss: Scaled = 0.0
    switch_loss: Scaled = 0.0

    @property
    def workers(self) -> list[str]:
        """The members that own a step, sorted. A leading incumbent may own none."""
        return sorted({step.agent_id for step in self.steps})

    def of_step(self, step: StepRecord) -> "PlanRecord":
        """The step as a plan of its own, so that it is learned from with its own score, cost and time."""
        return PlanRecord("handoff", [replace(step, after=[])], {step.agent_id: self.quotes[step.agent_id]})


class Evidence(Message):
    """An outcome of a plan.

    With a `weight` below 1, each score counts for that much of one pass or fail. Measured cost and
    time always count in full, so a weight of 0 is for work that says nothing about skill.
    """

    plan: PlanRecord
    outcome: Performance
    weight: Fraction = 1.0

    def score_of(self, step: StepRecord) -> float | None:
        outcome = self.outcome
        return outcome.requirement_scores.get(step.requirement, outcome.agent_scores.get(step.agent_id))


class Addition(Message, array_like=True):
    """One addition to a tally, and how far that tally had faded by then."""

    kind: str
    name: str
    precision: float
    total: float
    faded: float


class Lesson(Message):
    """What learning from some evidence added, so that a correction can take it back."""

    evidence: Evidence
    additions: list[Addition] = field(name="entries")


def assumed_skill(agent: Agent, skill: str) -> float:
    """For work that an agent gets whether or not its card lists the skill."""
    return agent.skills.get(skill, UNSTATED_SKILL)


def solo_plan(agent: Agent, skill: str) -> PlanRecord:
    """The record of a whole task that `agent` did alone without being routed."""
    step = StepRecord(skill, skill, agent.agent_id, assumed_skill(agent, skill), share=1.0)
    return PlanRecord(
        "handoff", [step], {agent.agent_id: Quote(agent.cost, agent.latency_ms, ListPrice.of(agent))}
    )
