"""How the daemon has its caller start and stop dsh children."""

from typing import Annotated, Any

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.rpc import Empty, Method
from dsh_sidecar.protocol.sage import Amount, ToolFilter

Tokens = Annotated[int, Meta(ge=0, le=10**15)]


class RunChild(Message, omit_defaults=True):
    """Answer once the child has ended. For a `childKey` seen before, hand back that child: start no other.

    `requestId` is that of the `sage.orchestrate` call, whose agent is the child's parent.
    """

    child_key: str
    request_id: str | None
    route_id: str
    label: str
    prompt: str
    output_schema: dict[str, Any]
    subagent_provider: str
    max_depth: int
    provider: str | None = None
    model: str | None = None
    persona: str | None = None
    tool_filter: ToolFilter | None = None


class ChildUsage(Message):
    """Totals so far. `inputTokens` leaves out the cached ones."""

    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0


class ChildError(Message):
    """`status` is the HTTP status of a failed model request."""

    message: str = ""
    code: str | None = None
    status: int | None = None


class ChildResult(Message):
    """What dsh said of a child. `started` is false when dsh refused to start it."""

    stop_reason: str
    started: bool = True
    structured: Any = None
    text: str = ""
    error: ChildError | None = None
    usage: ChildUsage = field(default_factory=ChildUsage)
    elapsed_ms: Amount | None = None


class ChildRef(Params):
    child_key: Name


class ReportUsage(ChildRef):
    usage: ChildUsage


CHILD_RUN = Method("child.run", RunChild, ChildResult)
CHILD_STOP = Method("child.stop", ChildRef, Empty)
SAGE_USAGE = Method("sage.usage", ReportUsage, Empty)
