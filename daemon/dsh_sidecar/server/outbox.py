"""What waits to be written to one client. It is bounded, so a client that never reads stalls only itself."""

import socket

import anyio
import msgspec

from dsh_sidecar.protocol.errors import SidecarError

_ROOM_BYTES = 256 * 1024
_encode = msgspec.json.Encoder().encode


class Outbox:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._unsent = bytearray()
        self._has_work = anyio.Event()
        self._has_drained = anyio.Event()
        self._is_closed = self._is_abandoned = False

    async def wait_for_room(self) -> None:
        while len(self._unsent) > _ROOM_BYTES:
            await self._has_drained.wait()

    async def put(self, message: object) -> None:
        await self.wait_for_room()
        if self._is_abandoned:
            raise SidecarError("CLIENT_GONE", "The client has closed its connection.")
        self._unsent += _encode(message) + b"\n"
        self._send_nowait()
        if self._unsent:
            self._has_work.set()

    def close(self) -> None:
        """Lets `write_until_closed` return once all is sent."""
        self._is_closed = True
        self._has_work.set()

    def abandon(self) -> None:
        self._is_abandoned = True
        self._unsent.clear()
        self._has_drained.set()

    async def write_until_closed(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work = anyio.Event()
            while self._unsent:
                await anyio.wait_writable(self._socket)
                self._send_nowait()
                if len(self._unsent) <= _ROOM_BYTES:
                    drained, self._has_drained = self._has_drained, anyio.Event()
                    drained.set()
            if self._is_closed:
                return

    def _send_nowait(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The client is gone, which the reader is about to see.
