"""JSON-RPC 2.0 envelopes, and what a method's handler sees of the other end."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from dsh_sidecar.protocol.base import Message, Params
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.stored import Stored

PROTOCOL_VERSION = 1
MAX_REQUEST_BYTES = 8 * 1024 * 1024

P = TypeVar("P", bound=msgspec.Struct)
R = TypeVar("R")
RequestId = str | int | float | None


class Empty(Params):
    pass


class Hello(Message):
    protocol: int
    version: str
    pid: int


class Fault(Message):
    """`data.code` is stable. Some codes come with more fields in `data`."""

    code: int
    message: str
    data: dict[str, Any] = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, error: SidecarError) -> "Fault":
        return cls(error.rpc_number, error.message, {"code": error.code, **error.data})


class Envelope(Message, omit_defaults=True):
    """Any line on the socket: a request, a notification (no `id`) or a reply (no `method`)."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str | UnsetType = UNSET
    params: Raw = Raw()
    result: Raw = Raw()
    error: Fault | UnsetType = UNSET


class Method(msgspec.Struct, Generic[P, R], frozen=True):
    """One entry of the public contract. With `NoneType` as its result it is a notification."""

    name: str
    params: type[P]
    result: type[R]
    # For methods whose callers expect another code than INVALID_PARAMS.
    explain_invalid: Callable[[msgspec.ValidationError], Exception] | None = None
    # Answered before the next request is read, so that a flood of them cannot pile up replies.
    is_quick: bool = False

    def served_by(self, handler: "Callable[[P, Caller], Awaitable[R]]") -> "Endpoint":
        return Endpoint(self, handler)


class Submitter(Stored):
    """What a run inherits. `limits` are the soft and the hard one, by the number of the resource."""

    env: dict[str, str] = msgspec.field(default_factory=dict)
    umask: int = 0o022
    nice: int = 0
    limits: dict[int, tuple[int, int]] = msgspec.field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Submitter(env_names={list(self.env)})"

    def with_env(self, env: dict[str, str]) -> "Submitter":
        return msgspec.structs.replace(self, env=env)


class Caller(Protocol):
    """One client's connection. A handler is cancelled when its client vanishes."""

    def submitter(self) -> Submitter:
        """What the client's process would pass on to a child, credentials included."""

    async def notify(self, method: Method[P, Any], params: P) -> None:
        """Waits while the client is behind in reading. Raises CLIENT_GONE."""

    async def request(self, method: Method[P, R], params: P) -> R:
        """Calls a method of the client's. Raises the client's error, or CLIENT_GONE."""

    def attach(self, task: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `task` from when the current handler has replied until the connection ends."""


class Endpoint(NamedTuple):
    """Made by `Method.served_by`, where the two are checked against each other."""

    method: Method[Any, Any]
    handler: Callable[[Any, Caller], Awaitable[object]]
