"""Running a plan: the call, its result and the view of it that `status` and the panel show."""

from types import NoneType
from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.rpc import Empty, Method
from dsh_sidecar.protocol.sage import (
    UNNAMED_TASK,
    Bid,
    Decision,
    ExecutionState,
    Mode,
    SageConfig,
    Task,
    TaskOutcome,
)
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.text import one_line

Status = Literal["planned", "self", "completed", "failed", "aborted", "replanned"]
StepStatus = Literal["completed", "failed", "aborted", "blocked"]
# Why an orchestration did not complete, as a code that an interface can word in its own language.
Cause = Literal[
    "budget",
    "deadline",
    "cancelled",
    "step_stopped",
    "expired",
    "replans_used",
    "no_plan",
    "not_landed",
    "fault",
]

_TITLE_LENGTH = 80


class Orchestrate(RunSettings):
    """Give `task` to route and run it, or `routeId` to run or resume a plan.

    A repeated `requestId` joins the same orchestration. `children` says that the caller answers
    `child.run` and `child.stop`. `cwd` and baro's settings are as in `run.start`, for the lanes.
    """

    task: Task | None = None
    bids: list[Bid] = field(default_factory=list)
    state: ExecutionState | None = None
    route_id: Name | None = None
    config: SageConfig | None = None
    learner: Name = DEFAULT_LEARNER
    request_id: Name | None = None
    session_id: Name | None = None
    children: bool = False
    with_events: bool = False
    cwd: str | None = None


class RequirementResult(Message, omit_defaults=True):
    """`verified` is true when tests stand behind the score. `branch` holds a run's work that has not landed."""

    requirement: str
    agent_id: str
    status: StepStatus
    score: float
    verified: bool = False
    summary: str | None = None
    artifacts: list[str] = field(default_factory=list)
    error_code: str | None = None
    error: str | None = None
    run_id: str | None = None
    cost: float | None = None
    latency_ms: float | None = None
    branch: str | None = None


class Continuation(Message):
    """The caller is to go on with the task itself."""

    mode: Literal["self"]
    agent_id: str


class Orchestrated(Message, omit_defaults=True):
    """`requirementResults` is in task order. `failedAttempts` are those that a replan gave to another."""

    route_id: str
    status: Status
    requirement_results: list[RequirementResult]
    decision: Decision | None = None
    failed_attempts: list[RequirementResult] = field(default_factory=list)
    outcome: TaskOutcome | None = None
    next_decision: Decision | None = None
    continuation: Continuation | None = None
    cause: Cause | None = None
    diagnostic: str | None = None
    persistence_uncertain: bool = False
    events: list[Event] = field(default_factory=list)


class RequirementView(Message):
    """A `paused` step waits for a caller: to start its child, or to bring its lane's credentials."""

    name: str
    agent_id: str
    depends_on: list[str]
    status: Literal["pending", "running", "paused"] | StepStatus
    score: float | None
    error_code: str | None
    run_id: str | None


class Orchestration(Message):
    """It holds no goal or result, so a task without an id has the names of its steps for a `title`.

    `paused` waits for a caller to resume it. `status`, `cause` and `diagnostic` are set once it has finished.
    """

    route_id: str
    task_id: str
    session_id: str | None
    state: Literal["running", "paused", "finished"]
    status: Status | None
    mode: Mode
    replans: int
    requirements: list[RequirementView]
    cost: float
    budget: float
    deadline_ms: float
    created_at: int
    finished_at: int | None
    title: str = ""
    cwd: str | None = None
    cause: Cause | None = None
    diagnostic: str | None = None

    def __post_init__(self) -> None:
        names = ", ".join(each.name for each in self.requirements)
        self.title = one_line(names if self.task_id == UNNAMED_TASK else self.task_id, _TITLE_LENGTH)


class OrchestrationRef(Params):
    """Give `routeId`, or any unique prefix of it, or the `requestId` of the call."""

    route_id: Name | None = None
    request_id: Name | None = None


class ListOrchestrations(Params):
    """Newest first. `live` is running or paused."""

    live: bool = False
    session_id: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


class OrchestrationList(Message):
    orchestrations: list[Orchestration]


SAGE_ORCHESTRATE = Method("sage.orchestrate", Orchestrate, Orchestrated)
SAGE_GET = Method("sage.get", OrchestrationRef, Orchestration)
SAGE_CANCEL = Method("sage.cancel", OrchestrationRef, Orchestration)
SAGE_LIST = Method("sage.list", ListOrchestrations, OrchestrationList)
SAGE_WATCH = Method("sage.watch", Empty, OrchestrationList)
SAGE_CHANGED = Method("sage.changed", OrchestrationList, NoneType)
