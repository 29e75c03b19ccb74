"""The plugin shim's side of the socket. The shim reports facts, and the daemon decides."""

from types import NoneType
from typing import Any, Literal

from msgspec import field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.journal import Event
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

    `calls` says of each open call whether it has been cancelled. `jobs` has each open job's last `cursor`.
    """

    protocol: int
    config: Any
    can_log_events: bool = False
    sessions: list[Name] = field(default_factory=list)
    calls: dict[str, bool] = field(default_factory=dict)
    jobs: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        # `config` holds credentials, and people paste logs into bug reports.
        return f"Attach(sessions={self.sessions!r})"


class SessionChange(Params):
    session_id: Name
    open: bool


class Session(Params):
    """What dsh says of one session. A fact is absent where the profile lacks the service that holds it."""

    id: Name
    cwd: str | None = None
    workspace: str | None = None
    sandbox: str | None = None
    planning: bool = False
    approval: str | None = None
    is_child: bool = False


class Audience(Params):
    """`browser`: dsh serves its web interface. `approver`: something listens for approval requests."""

    browser: bool = False
    approver: bool = False


class Call(Params):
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


class Received(CallRef):
    """dsh has the call's answer. Until then, an outcome in it is still owed to the session."""

    settles: Name | None = None


class Act(Params):
    """A button of the panel, or a job's kill. `reconnect` only proves that the daemon is up."""

    action: Literal["stop", "answer", "reconnect"]
    run_id: Name | None = None
    route_id: Name | None = None
    text: Words | None = None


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

    state: Literal["connecting", "up", "down"] = "up"
    problem: str | None = None


class Panel(Message):
    """All that the panel shows: what is live and the five newest finished, newest first."""

    daemon: DaemonState
    runs: list[Run]
    orchestrations: list[Orchestration]


class HostWarning(Message):
    text: str


DSH_ATTACH = Method("dsh.attach", Attach, Empty)
DSH_SESSION = Method("dsh.session", SessionChange, Empty)
DSH_CALL = Method("dsh.call", Call, CallResult)
DSH_CANCEL = Method("dsh.cancel", CallRef, Empty)
DSH_RECEIVED = Method("dsh.received", Received, Empty)
DSH_ACT = Method("dsh.act", Act, Empty)

# These go from the daemon to the shim.
DSH_APPROVE = Method("dsh.approve", AskApproval, Approval)
DSH_JOB = Method("dsh.job", JobUpdate, JobRef)
DSH_STARTED = Method("dsh.started", CallRef, NoneType)
DSH_PANEL = Method("dsh.panel", Panel, NoneType)
DSH_WARN = Method("dsh.warn", HostWarning, NoneType)
