"""The single-instance lock, the socket, and the accept loop."""

import contextlib
import fcntl
import logging
import os
import socket
from collections.abc import Iterator, Mapping

import anyio
import msgspec
from anyio.abc import UNIXSocketStream

from dsh_sidecar import paths
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Endpoint, Fault
from dsh_sidecar.server import peer
from dsh_sidecar.server.connection import Connection

log = logging.getLogger(__name__)

_MAX_PATH_BYTES = 107
_MAX_CLIENTS = 2048
_OVERLOAD_PAUSE = 0.1


@contextlib.contextmanager
def hold_lock() -> Iterator[int]:
    """The kernel frees the lock however the daemon dies, which a pid file cannot promise."""
    try:
        os.makedirs(paths.state_dir(), 0o700, exist_ok=True)
        lock = os.open(paths.lock_file(), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise SidecarError(
            "STORE_UNAVAILABLE",
            f"Cannot use {paths.state_dir()}: {error.strerror}. Make it a writable folder.",
        ) from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(
                "ALREADY_RUNNING",
                f"A daemon is already running on {paths.state_dir()}. `dsh-sidecar stop` ends it.",
            ) from None
        yield lock
    finally:
        os.close(lock)


class Listener:
    """Create it only while holding the lock: binding takes the path over from whoever has it."""

    def __init__(self, lock: int, inherited: socket.socket | None) -> None:
        self._lock = lock
        self._is_inherited = inherited is not None
        self._socket = inherited or _bind(_usable(paths.socket_file()))
        self._waiting = anyio.CancelScope()
        self._clients = self._inode = 0
        self._advertise()

    @property
    def path(self) -> str:
        return str(self._socket.getsockname())

    def restore(self) -> None:
        """Listens anew if the socket was deleted, as it is with the runtime folder at logout."""
        if os.path.exists(self.path):
            return
        self._socket, self._is_inherited = _bind(_usable(self.path)), False
        self._waiting.cancel()
        self._advertise()
        log.warning("socket.restored", extra={"path": self.path})

    def close(self) -> None:
        # The path may have passed to systemd's socket since.
        with contextlib.suppress(OSError):
            if not self._is_inherited and os.stat(self.path).st_ino == self._inode:
                os.unlink(self.path)
        self._socket.close()

    async def serve(self, endpoints: Mapping[str, Endpoint]) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                listening = self._socket
                with anyio.CancelScope() as self._waiting:
                    await anyio.wait_readable(listening)
                if listening is not self._socket:
                    listening.close()
                    continue
                try:
                    while True:
                        tasks.start_soon(self._serve_client, listening.accept()[0], endpoints)
                except BlockingIOError:
                    pass
                except OSError as error:
                    log.warning("accept.failed", extra={"cause": error.strerror})
                    await anyio.sleep(_OVERLOAD_PAUSE)

    async def _serve_client(self, client: socket.socket, endpoints: Mapping[str, Endpoint]) -> None:
        self._clients += 1
        try:
            client.setblocking(False)
            if not peer.is_same_user(client):
                _turn_away(
                    client, SidecarError("FORBIDDEN", "This daemon serves only its own user. Start your own.")
                )
            elif self._clients > _MAX_CLIENTS:
                _turn_away(
                    client,
                    SidecarError("TOO_MANY_CLIENTS", f"{_MAX_CLIENTS} clients are connected. Close some."),
                )
            else:
                async with await UNIXSocketStream.from_socket(client) as stream:
                    await Connection(stream, endpoints).serve()
        except Exception:
            log.exception("client.failed")
        finally:
            self._clients -= 1
            client.close()

    def _advertise(self) -> None:
        self._socket.setblocking(False)
        # Written over the old text, which needs no new block on a full disk.
        text = os.fsencode(f"{os.getpid()}\n{self.path}\n")
        with contextlib.suppress(OSError):
            self._inode = os.stat(self.path).st_ino
            os.pwrite(self._lock, text, 0)
            os.ftruncate(self._lock, len(text))


def _usable(path: str) -> str:
    """The runtime folder goes at logout, and only root can make it again. The state folder is always ours."""
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    return path if os.access(os.path.dirname(path), os.W_OK | os.X_OK) else paths.state_socket_file()


def _bind(path: str) -> socket.socket:
    if (size := len(os.fsencode(path))) > _MAX_PATH_BYTES:
        raise SidecarError(
            "SOCKET_UNAVAILABLE",
            f"The socket's path, {path}, is too long: {size} bytes, and Linux allows {_MAX_PATH_BYTES}. "
            "Set XDG_RUNTIME_DIR to a shorter folder.",
        )
    listener = socket.socket(socket.AF_UNIX)
    try:
        _clear(path)
        os.fchmod(listener.fileno(), 0o600)
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        raise SidecarError(
            "SOCKET_UNAVAILABLE", f"Cannot listen on {path}: {error.strerror}. Check XDG_RUNTIME_DIR."
        ) from None
    return listener


def _clear(path: str) -> None:
    """Removes a dead daemon's socket. A live one, of another state folder or of systemd, makes bind fail."""
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(FileNotFoundError):
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)


def turn_away_waiting(listening: socket.socket, error: SidecarError) -> None:
    """For a daemon that cannot start. systemd would start it again for as long as a client waits."""
    listening.setblocking(False)
    with contextlib.suppress(OSError):
        while True:
            with listening.accept()[0] as client:
                _turn_away(client, error)


def _turn_away(client: socket.socket, error: SidecarError) -> None:
    with contextlib.suppress(OSError):
        client.send(msgspec.json.encode({"jsonrpc": "2.0", "id": None, "error": Fault.of(error)}) + b"\n")
