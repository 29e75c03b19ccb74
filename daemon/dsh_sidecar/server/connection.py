"""One client: framing, concurrent requests, and requests of ours going the other way."""

import contextlib
import logging
import select
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from contextvars import ContextVar
from typing import Any

import anyio
import msgspec
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec import UNSET, Raw

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES, Endpoint, Envelope, Fault, Method, P, R, Submitter
from dsh_sidecar.server import peer
from dsh_sidecar.server.parsing import parse_envelope, parse_params

log = logging.getLogger(__name__)
Task = Callable[[], Coroutine[Any, Any, None]]

# Bounded, so that a client that never reads stalls only itself.
_MAX_UNSENT = 8
_MAX_IN_FLIGHT = 1024
_MAX_ATTACHED = 256
_attached_by_handler: ContextVar[list[Task]] = ContextVar("attached_by_handler")


class Connection:
    """Implements `Caller`."""

    def __init__(self, stream: SocketStream, endpoints: Mapping[str, Endpoint]) -> None:
        self._stream = stream
        self._socket = stream.extra(SocketAttribute.raw_socket)
        self._endpoints = endpoints
        self._outbox, self._unsent = anyio.create_memory_object_stream[bytes](_MAX_UNSENT)
        self._tasks = anyio.create_task_group()
        self._in_flight = self._attached = self._last_id = 0
        self._is_reading = True
        self._awaited: dict[object, anyio.Event] = {}
        self._replies: dict[object, Envelope] = {}

    async def serve(self) -> None:
        try:
            async with self._tasks:
                self._tasks.start_soon(self._write)
                async for line in self._lines():
                    await self._take(line)
                # A client may close its sending half and still read, as `echo | socat` does.
                self._end_reading()
                self._close_when_done()
                await self._wait_hung_up()
                self._tasks.cancel_scope.cancel()
        finally:
            self._end_reading()
            self._outbox.close()
            self._unsent.close()

    def submitter(self) -> Submitter:
        return peer.submitter(self._socket)

    async def notify(self, method: Method[P, Any], params: P) -> None:
        await self._send(method=method.name, params=params)

    async def request(self, method: Method[P, R], params: P) -> R:
        self._last_id += 1
        request_id = f"daemon-{self._last_id}"
        replied = self._awaited[request_id] = anyio.Event()
        try:
            if self._is_reading:
                await self._send(id=request_id, method=method.name, params=params)
                await replied.wait()
        finally:
            del self._awaited[request_id]
            reply = self._replies.pop(request_id, None)
        if reply is None:
            raise SidecarError("CLIENT_GONE", f"The client left before it answered {method.name}.")
        if reply.error is not UNSET:
            raise SidecarError(str(reply.error.data.get("code", "CLIENT_ERROR")), reply.error.message)
        try:
            return msgspec.json.decode(reply.result, type=method.result)
        except ValueError as error:
            raise SidecarError(
                "CLIENT_ERROR", f"The client's answer to {method.name} is invalid: {error}."
            ) from None

    def attach(self, task: Task) -> None:
        if self._attached >= _MAX_ATTACHED:
            raise SidecarError(
                "TOO_MANY_REQUESTS", f"This connection has {_MAX_ATTACHED} watches. Open another."
            )
        _attached_by_handler.get().append(task)

    async def _lines(self) -> AsyncIterator[bytes]:
        stream, is_skipping = BufferedByteReceiveStream(self._stream), False
        while True:
            try:
                line = await stream.receive_until(b"\n", MAX_REQUEST_BYTES + 1)
            except anyio.DelimiterNotFound:
                await stream.receive_exactly(MAX_REQUEST_BYTES)
                if not is_skipping:
                    too_large = f"A request is limited to {MAX_REQUEST_BYTES:,} bytes. Send less."
                    await self._refuse(None, SidecarError("REQUEST_TOO_LARGE", too_large))
                is_skipping = True
            except (anyio.IncompleteRead, anyio.BrokenResourceError):
                yield b"" if is_skipping else stream.buffer
                return
            else:
                yield b"" if is_skipping else line
                is_skipping = False

    async def _take(self, line: bytes) -> None:
        # A flood from one client must leave the others their turn.
        await anyio.lowlevel.checkpoint()
        if not line.strip():
            return
        message = parse_envelope(line)
        if isinstance(message, SidecarError):
            await self._refuse(message.data.pop("id", None), message)
        elif message.method is UNSET:
            if replied := self._awaited.get(message.id):
                self._replies[message.id] = message
                replied.set()
        elif not (endpoint := self._endpoints.get(message.method)):
            known = ", ".join(self._endpoints)
            unknown = f"There is no method {message.method[:80]!r}. The methods are: {known}."
            await self._refuse(message.id, SidecarError("METHOD_NOT_FOUND", unknown))
        elif self._in_flight >= _MAX_IN_FLIGHT:
            busy = f"This connection has {_MAX_IN_FLIGHT} requests under way. Wait for some replies."
            await self._refuse(message.id, SidecarError("TOO_MANY_REQUESTS", busy))
        else:
            self._in_flight += 1
            if endpoint.method.is_quick:
                await self._handle(message.id, message.params, endpoint)
            else:
                self._tasks.start_soon(self._handle, message.id, message.params, endpoint)

    async def _handle(self, request_id: object, params: Raw, endpoint: Endpoint) -> None:
        method, handler = endpoint
        attached: list[Task] = []
        _attached_by_handler.set(attached)
        try:
            result = await handler(parse_params(method, params), self)
            if request_id is not UNSET:
                await self._send(id=request_id, result=result)
        except SidecarError as error:
            await self._refuse(request_id, error)
        except Exception:
            log.exception("request.failed", extra={"method": method.name})
            bug = f"{method.name} failed through a bug in dsh-sidecar. The daemon's log has the traceback."
            await self._refuse(request_id, SidecarError("INTERNAL", bug))
        else:
            self._attached += len(attached)
            for task in attached:
                self._tasks.start_soon(self._run_attached, task)
        self._in_flight -= 1
        self._close_when_done()

    async def _run_attached(self, task: Task) -> None:
        await task()
        self._attached -= 1
        self._close_when_done()

    async def _refuse(self, request_id: object, error: SidecarError) -> None:
        if request_id is not UNSET:
            await self._send(id=request_id, error=Fault.of(error))

    async def _send(self, **members: object) -> None:
        try:
            await self._outbox.send(msgspec.json.encode({"jsonrpc": "2.0", **members}) + b"\n")
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            raise SidecarError("CLIENT_GONE", "The client has closed its connection.") from None

    async def _write(self) -> None:
        async for line in self._unsent:
            # The client is gone, which the reader is about to see.
            with contextlib.suppress(anyio.BrokenResourceError):
                await self._stream.send(line)
        self._tasks.cancel_scope.cancel()

    def _end_reading(self) -> None:
        self._is_reading = False
        for replied in self._awaited.values():
            replied.set()

    def _close_when_done(self) -> None:
        if not (self._is_reading or self._in_flight or self._attached):
            self._outbox.close()

    async def _wait_hung_up(self) -> None:
        # With no event asked for, epoll reports only a hang-up.
        with select.epoll() as epoll:
            epoll.register(self._socket, 0)
            await anyio.wait_readable(epoll.fileno())
