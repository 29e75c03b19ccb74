"""The four events of SAGE's journal. They hold ids, names, codes and numbers, and never a caller's text."""

from typing import Any, Literal

from msgspec import Raw

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.sage import Decision, Performance

EventType = Literal["sage/route", "sage/execution", "sage/outcome", "sage/model-update"]


class Event(Message):
    type: EventType
    data: Any


class RouteEvent(Message, omit_defaults=True):
    """A replan repeats the `routeId`. `plan` is what learning needs of the decision."""

    route_id: str
    task_id: str
    learner: str
    decision: Decision
    plan: Raw


class ExecutionEvent(Message, omit_defaults=True):
    """A blocked requirement is `failed`, with the code SAGE_DAG_DEPENDENCY_FAILED."""

    route_id: str
    requirement: str
    agent_id: str
    status: Literal["started", "completed", "failed", "aborted"]
    score: float | None = None
    actual_cost: float | None = None
    actual_latency_ms: float | None = None
    error_code: str | None = None


class OutcomeEvent(Message, omit_defaults=True):
    """`entry` is what the learner is given. For a plain baro run, `routeId` is the run's id."""

    route_id: str
    learner: str
    revision: int
    outcome: Performance
    entry: Raw


class ModelUpdateEvent(Message, omit_defaults=True):
    """Follows each outcome. With a `checkpoint`, it stands for all that was learned up to `revision`."""

    learner: str
    revision: int
    route_id: str | None = None
    checkpoint: Raw = Raw()
