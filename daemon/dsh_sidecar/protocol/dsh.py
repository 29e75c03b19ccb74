"""The plugin shim's side of the socket. The shim reports facts, and the daemon decides."""

from types import NoneType
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.protocol.orchestration import Orchestration
from dsh_sidecar.protocol.rpc import Empty, Method
from dsh_sidecar.protocol.runs import Run, StopReason, Words

ToolId = Literal["delegate", "provider", "control", "route", "orchestrate", "report"]


class SidecarRecord(Message, omit_defaults=True):
    """`sidecar.json` in an installed plugin: how its shim reaches and starts the daemon."""

    command: list[str] | None = None
    socket: str | None = None
    env: dict[str, str] = field(default_factory=dict)


class Attach(Params):
    """The first request on each connection. A new daemon learns from it where the last one left off.

    `calls` says of each open call whether it has been cancelled, and `left` lists those that have had a
    `dsh.leave`. `jobs` has each open job's last `cursor`.
    """

    protocol: int
    config: Any
    can_log_events: bool = False
    sessions: list[Name] = field(default_factory=list)
    calls: dict[str, bool] = field(default_factory=dict)
    left: list[Name] = field(default_factory=list)
    jobs: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        # `config` holds credentials, and people paste logs into bug reports.
        return f"Attach(sessions={self.sessions!r})"


class SessionChange(Params):
    session_id: Name
    open: bool


class Session(Params):
    """What dsh says of one session. A fact is null where the shim could not read it."""

    id: Name
    cwd: str | None = None
    workspace: str | None = None
    sandbox: str | None = None
    planning: bool | None = False
    approval: str | None = None
    is_child: bool = False


class Audience(Params):
    """`browser`: dsh serves its web interface. `approver`: something listens for approval requests."""

    browser: bool = False
    approver: bool = False


class ToolRequest(Params):
    """A repeated `callId` joins the same work. `lineage` is the calling session, then its live ancestors."""

    call_id: Name
    tool: ToolId
    arguments: Any = None
    lineage: list[Session] = field(default_factory=list)
    audience: Audience = field(default_factory=Audience)


class CallResult(Message):
    """`text` is for the model, and `value` for code. `settles` is to be handed back in `dsh.received`."""

    text: str
    value: dict[str, Any] = field(default_factory=dict)
    stop_reason: StopReason = "completed"
    settles: str | None = None
    events: list[Event] = field(default_factory=list)


class CallRef(Params):
    call_id: Name


class EarlyResult(Message):
    """What to give a caller that has left. The call stays open, since its children need it."""

    call_id: str
    result: CallResult


class Received(CallRef):
    """dsh has the call's answer. Until then, an outcome in it is still owed to the session."""

    settles: Name | None = None


class Act(Params):
    """A button of the panel, or a job's kill. `reconnect` only proves that the daemon is up.

    `dismiss` marks a failure as seen or, with no id, all of them.
    """

    action: Literal["stop", "answer", "land", "discard", "revise", "retry", "dismiss", "resume", "reconnect"]
    run_id: Name | None = None
    route_id: Name | None = None
    text: Words | None = None
    question_id: str | None = None
    lane: Name | None = None
    force: bool = False


class Acted(Message):
    """`run` is the one that was landed or discarded, or the new one of a revision or a retry."""

    run: Run | None = None


class AskApproval(Message):
    call_id: str
    session_id: str
    reason: str


class Approval(Message):
    """dsh's own word: `allowed-once`, `rejected`, `cancelled` or `unavailable`."""

    outcome: str


class JobEnd(Message):
    """With `announce`, dsh tells the session that the job has ended."""

    status: Literal["completed", "killed", "failed"]
    detail: str
    announce: bool


class JobUpdate(Message):
    """Opens the job of `key` if need be, and adds `output` to it."""

    key: str
    session_id: str
    label: str
    output: str
    cursor: int = 0
    progress: str = ""
    end: JobEnd | None = None


class JobRef(Message):
    job_id: str


class DaemonState(Message):
    """The daemon only ever says `up`. The shim puts the others in the document when it has no daemon."""

    state: Literal["connecting", "up", "silent", "down"] = "up"
    problem: str | None = None


class InboxCounts(Message):
    """Of all finished runs: the failures not yet seen, and the others that await review."""

    failed: int
    to_review: int
    # Differs whenever a finished run may have changed, so that a page knows when to fetch again.
    changed_at: int


class HeldLane(Message):
    name: str
    hold: Hold


class Panel(Message):
    """What is live and the five newest finished, newest first. `run.get` has what is left out of a run.

    `unseen` has the ids of the runs and orchestrations here that failed and have not been dismissed.
    """

    daemon: DaemonState
    runs: list[Run]
    orchestrations: list[Orchestration]
    unseen: list[str]
    inbox: InboxCounts
    held_lanes: list[HeldLane]
    is_paused: bool


class ReadInbox(Params):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


class InboxPage(Message):
    """The runs that `InboxCounts` counts, failures first and then newest first."""

    runs: list[Run]
    unseen: list[str]


class HostWarning(Message):
    text: str


DSH_ATTACH = Method("dsh.attach", Attach, Empty)
DSH_SESSION = Method("dsh.session", SessionChange, Empty)
DSH_CALL = Method("dsh.call", ToolRequest, CallResult)
DSH_CANCEL = Method("dsh.cancel", CallRef, Empty)
# The caller, a program in code mode, cannot wait any longer. Its work is to go on.
DSH_LEAVE = Method("dsh.leave", CallRef, Empty)
DSH_RECEIVED = Method("dsh.received", Received, Empty)
DSH_ACT = Method("dsh.act", Act, Acted)
DSH_INBOX = Method("dsh.inbox", ReadInbox, InboxPage)

# These go from the daemon to the shim.
DSH_APPROVE = Method("dsh.approve", AskApproval, Approval)
DSH_JOB = Method("dsh.job", JobUpdate, JobRef)
DSH_STARTED = Method("dsh.started", CallRef, NoneType)
DSH_EARLY = Method("dsh.early", EarlyResult, NoneType)
DSH_PANEL = Method("dsh.panel", Panel, NoneType)
DSH_WARN = Method("dsh.warn", HostWarning, NoneType)
