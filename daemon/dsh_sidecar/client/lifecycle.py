"""Finds, starts and stops the daemon."""

import contextlib
import os
import signal
import time

from dsh_sidecar import paths
from dsh_sidecar.client.channel import Channel, open_if_up, read_lock_file
from dsh_sidecar.protocol.errors import SidecarError

_PATIENCE = 30
_PAUSE = 0.05


def open_channel(*, start: bool = True) -> Channel:
    """Where no socket answers, the daemon is down, starting, stopping, or has lost its socket."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        if channel := open_if_up():
            return channel
        if holder := lock_holder():
            with contextlib.suppress(ProcessLookupError):
                os.kill(holder, signal.SIGHUP)
            time.sleep(_PAUSE)
        elif start:
            from dsh_sidecar.client.spawning import start_daemon  # It is slow to import, and seldom needed.

            start_daemon()
        else:
            raise SidecarError("DAEMON_DOWN", "The daemon is not running. `dsh-sidecar start` starts it.")
    raise SidecarError(
        "DAEMON_STUCK", f"A daemon holds {paths.lock_file()} but does not answer. See its log."
    )


def stop_daemon() -> int | None:
    """Returns the pid of the daemon once it has exited, or None if there was none. Runs go on."""
    pid = lock_holder()
    # A daemon whose state folder was deleted holds a lock that nobody can see.
    if not os.path.exists(paths.lock_file()) and (channel := open_if_up()):
        with channel:
            pid = channel.call("hello", {})["pid"]
    if not pid:
        return None
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + _PATIENCE
    # Its descriptors go when it exits, even if nobody reaps it.
    while os.path.lexists(f"/proc/{pid}/fd/0"):
        if time.monotonic() > deadline:
            raise SidecarError(
                "DAEMON_STUCK", f"The daemon did not stop. `kill -9 {pid}` is safe for its runs."
            )
        time.sleep(_PAUSE / 5)
    return pid


def lock_holder() -> int | None:
    """The pid in the lock file, if that very process has the file open: a stale pid may be anybody's."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        pid = int(read_lock_file()[0])
        lock = os.path.realpath(paths.lock_file())
        for fd in os.listdir(f"/proc/{pid}/fd"):
            if os.path.realpath(f"/proc/{pid}/fd/{fd}") == lock:
                return pid
    return None
