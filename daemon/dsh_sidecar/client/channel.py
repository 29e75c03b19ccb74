"""Lines of JSON to and from the daemon. It needs only the standard library, which `status` depends on."""

from __future__ import annotations

import json
import select
import socket

from dsh_sidecar import paths
from dsh_sidecar.protocol.errors import SidecarError

TYPE_CHECKING = False  # `typing` takes longer to import than a call takes to make.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Python acts on a Ctrl-C that comes just before a blocking call only when that call returns.
_BLINK_MS = 250


class Channel:
    def __init__(self, sock: socket.socket, path: str) -> None:
        self.path = path
        self.socket = sock
        self._arrivals = select.poll()
        self._arrivals.register(sock, select.POLLIN)
        self._unread = bytearray()
        self._last_id = 0

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()

    def call(self, method: str, params: object, object_hook: Callable[[Any], Any] | None = None) -> Any:
        """The method's result. Notifications that arrive first are dropped."""
        request_id = self.send(method, params)
        while (message := self.receive(object_hook)).get("id") != request_id:
            pass
        return message["result"]

    def send(self, method: str, params: object) -> int:
        """Starts a call, and returns the id that its reply will have."""
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        try:
            line = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
            # In an ASCII locale, Python gives an argument's UTF-8 bytes as surrogates.
            line = line.encode(errors="surrogateescape").decode()
        except ValueError:
            raise SidecarError(
                "INVALID_PARAMS", "An argument is not UTF-8 text or not a finite number. Correct it."
            ) from None
        try:  # noqa: SIM105 - contextlib is slow to import
            self.socket.sendall(f"{line}\n".encode())
        except ConnectionError:
            pass  # The daemon may have said why it hung up, which `receive` will find.
        return self._last_id

    def receive(self, object_hook: Callable[[Any], Any] | None = None) -> dict[str, Any]:
        """The next result or notification. An error reply is raised."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            while self.socket.gettimeout() is None and not self._arrivals.poll(_BLINK_MS):
                pass
            try:
                data = self.socket.recv(1 << 18)
            except ConnectionError:
                data = b""
            if not data:
                raise SidecarError(
                    "DAEMON_GONE", "The daemon stopped during the call. Runs go on; try again."
                )
            self._unread += data
        line = self._unread[:end]
        del self._unread[: end + 1]
        message: dict[str, Any] = json.loads(line, object_hook=object_hook)
        if error := message.get("error"):
            raise _refusal(error["data"].pop("code"), error["message"], error["data"])
        return message


def _refusal(code: str, message: str, data: dict[str, object]) -> SidecarError:
    # Our own requests are built from the wire types, so only another version knows less than they do.
    if code == "METHOD_NOT_FOUND" or (
        message.startswith("Invalid params for run.") and "unknown field" in message
    ):
        return SidecarError(
            "DAEMON_OUTDATED",
            "The daemon is older than this command. Run `dsh-sidecar stop` and try again: its runs go on.",
        )
    return SidecarError(code, message, **data)


def open_if_up() -> Channel | None:
    # The lock file leads to a daemon that was started with another XDG_RUNTIME_DIR, or none.
    for path in (*read_lock_file()[1:2], paths.socket_file()):
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.connect(path)
        except OSError:
            sock.close()
        else:
            return Channel(sock, path)
    return None


def read_lock_file() -> list[str]:
    """The last daemon's pid and socket, or nothing."""
    try:
        with open(paths.lock_file(), encoding="utf-8", errors="surrogateescape") as file:
            return file.read().split("\n")[:-1]
    except OSError:
        return []
