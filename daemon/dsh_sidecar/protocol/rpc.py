"""JSON-RPC 2.0 envelopes, and what a method's handler sees of the other end."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import UNSET, Raw, UnsetType

from dsh_sidecar.protocol.base import Message, Params
from dsh_sidecar.protocol.errors import SidecarError

PROTOCOL_VERSION = 1
MAX_REQUEST_BYTES = 8 * 1024 * 1024

T = TypeVar("T")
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


class Method(msgspec.Struct, frozen=True):
    """One entry of the public contract. Without a `result` type it is a notification."""

    name: str
    params: type[Any]
    result: type[Any] | None
    # For methods whose callers expect another code than INVALID_PARAMS.
    explain_invalid: Callable[[msgspec.ValidationError], Exception] | None = None
    # Answered before the next request is read, so that a flood of them cannot pile up replies.
    is_quick: bool = False


class Caller(Protocol):
    """One client's connection. A handler is cancelled when its client vanishes."""

    def environ(self) -> dict[str, str]:
        """The environment that the client's process was started with, credentials included."""

    async def notify(self, method: str, params: object) -> None:
        """Waits while the client is behind in reading. Raises CLIENT_GONE."""

    async def request(self, method: str, params: object, result_type: type[T]) -> T:
        """Calls a method of the client's. Raises the client's error, or CLIENT_GONE."""

    def attach(self, task: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `task` from when the current handler has replied until the connection ends."""


Handler = Callable[[Any, Caller], Awaitable[object]]
