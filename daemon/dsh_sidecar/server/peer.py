"""Who is at the other end of a Unix socket. Linux only."""

import os
import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def _pid_and_uid(sock: socket.socket) -> tuple[int, int]:
    pid, uid, _ = _CREDENTIALS.unpack(
        sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return pid, uid


def is_same_user(sock: socket.socket) -> bool:
    return _pid_and_uid(sock)[1] == os.geteuid()


def environ(sock: socket.socket) -> dict[str, str]:
    """Read from the kernel, so that any client, even socat, gives its run its own PATH and HOME."""
    try:
        with open(f"/proc/{_pid_and_uid(sock)[0]}/environ", "rb") as file:
            entries = file.read().decode(errors="replace").split("\0")
    except OSError:
        return {}  # It has exited, or is in another pid namespace.
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
