"""Who is at the other end of a Unix socket. Linux only."""

import os
import resource
import socket
import struct
from pathlib import Path

from dsh_sidecar.protocol.rpc import Submitter

_CREDENTIALS = struct.Struct("iII")
_INHERITED_LIMITS = (
    resource.RLIMIT_AS,
    resource.RLIMIT_CORE,
    resource.RLIMIT_CPU,
    resource.RLIMIT_DATA,
    resource.RLIMIT_FSIZE,
    resource.RLIMIT_MEMLOCK,
    resource.RLIMIT_NOFILE,
    resource.RLIMIT_NPROC,
    resource.RLIMIT_STACK,
)


def _pid_and_uid(sock: socket.socket) -> tuple[int, int]:
    pid, uid, _ = _CREDENTIALS.unpack(
        sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return pid, uid


def is_same_user(sock: socket.socket) -> bool:
    return _pid_and_uid(sock)[1] == os.geteuid()


def submitter(sock: socket.socket) -> Submitter:
    """Read from the kernel, so that any client, even socat, gives its run its own environment."""
    pid = _pid_and_uid(sock)[0]
    try:
        entries = Path(f"/proc/{pid}/environ").read_bytes().decode(errors="replace").split("\0")
        umask = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nUmask:")[2][:6]
        return Submitter(
            {name: value for name, _, value in (entry.partition("=") for entry in entries) if name},
            int(umask, 8),
            os.getpriority(os.PRIO_PROCESS, pid),
            {kind: resource.prlimit(pid, kind) for kind in _INHERITED_LIMITS},
        )
    except (OSError, ValueError):
        return Submitter()  # It has exited, or is in another pid namespace.
