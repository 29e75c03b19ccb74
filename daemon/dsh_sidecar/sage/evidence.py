"""What the learner is told. It holds names and numbers only, so it can be stored and replayed."""

from msgspec import field

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.sage import Agent, Mode, TaskOutcome

# An agent's score of its own work counts for this much of a verified result.
SELF_REPORT_WEIGHT = 0.3


class StepRecord(Message):
    """`share` is of the whole task. `after` holds the positions of the earlier steps that it depends on."""

    requirement: str
    skill: str
    agent_id: str
    declared: float
    share: float
    after: list[int] = field(default_factory=list)


class Quote(Message):
    """A member's price and time for a whole task, before anything learned is applied."""

    cost: float
    latency_ms: float


class PlanRecord(Message):
    """All that learning needs of a decision, whatever has become of the catalog since."""

    mode: Mode
    steps: list[StepRecord]
    quotes: dict[str, Quote]
    coordination_loss: float = 0.0
    context_loss: float = 0.0


class Evidence(Message):
    """An outcome of a plan.

    `weight` scales what the scores teach; measured cost and time always count in full. `skipped` names
    requirements that say nothing about skill: cancelled, blocked, or stopped by the provider.
    `verified` names those whose scores count in full, whatever `weight` is.
    """

    plan: PlanRecord
    outcome: TaskOutcome
    weight: float = 1.0
    skipped: list[str] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)


class Lesson(Message):
    """What learning from some evidence added, so that a correction can take it back."""

    evidence: Evidence
    scores: list[tuple[float, float]] = field(default_factory=list)


def solo_plan(agent: Agent, skill: str) -> PlanRecord:
    """The record of a whole task that `agent` did alone without being routed."""
    step = StepRecord(skill, skill, agent.agent_id, agent.skills.get(skill, 0.0), share=1.0)
    return PlanRecord("handoff", [step], {agent.agent_id: Quote(agent.cost, agent.latency_ms)})
