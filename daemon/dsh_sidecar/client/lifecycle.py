"""Starts and stops the daemon."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time

from dsh_sidecar import paths
from dsh_sidecar.client.connection import Connection, connect_if_up, read_lock_file
from dsh_sidecar.protocol.errors import SidecarError

# -P keeps the current directory, which may be anybody's repository, off the import path.
DAEMON_COMMAND = [sys.executable, "-P", "-X", "utf8", "-m", "dsh_sidecar.server"]

# The daemon outlives the shell that started it, and should not keep that shell's credentials. It needs
# its folders, and the desktop's addresses for a `notify` command.
_DAEMON_VARIABLES = re.compile(
    r"PATH|HOME|USER|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|PYTHON(PATH|HOME)|(WAYLAND_)?DISPLAY|DBUS_SESSION_BUS_ADDRESS"
)
_PATIENCE = 30
_PAUSE = 0.05


def reach_daemon(*, start: bool) -> Connection:
    """For when no socket answered: the daemon is down, starting, stopping, or has lost its socket."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        if holder := lock_holder():
            with contextlib.suppress(ProcessLookupError):
                os.kill(holder, signal.SIGHUP)
            time.sleep(_PAUSE)
        elif start:
            _start_daemon()
        else:
            raise SidecarError("DAEMON_DOWN", "The daemon is not running. `dsh-sidecar start` starts it.")
        if connection := connect_if_up():
            return connection
    raise SidecarError(
        "DAEMON_STUCK", f"A daemon holds {paths.lock_file()} but does not answer. See its log."
    )


def stop_daemon() -> int | None:
    """Returns the pid of the daemon once it has exited, or None if there was none. Runs go on."""
    pid = lock_holder()
    # A daemon whose state folder was deleted holds a lock that nobody can see.
    if not os.path.exists(paths.lock_file()) and (connection := connect_if_up()):
        with connection:
            pid = connection.call("hello")["pid"]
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


def _start_daemon() -> None:
    env = {name: value for name, value in os.environ.items() if _DAEMON_VARIABLES.fullmatch(name)}
    # The shell exits at once, so the daemon is nobody's child to reap or to kill with its own tree.
    detached = ["/bin/sh", "-c", '"$@" <>/dev/null &', "sh", *DAEMON_COMMAND, "--on-demand"]
    report = subprocess.run(
        detached, env=env, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ).stdout.decode(errors="replace")
    code, _, message = report.partition("\n")
    if report.endswith("ready") or code == "ALREADY_RUNNING":
        return
    if code.isupper():
        raise SidecarError(code, message)
    raise SidecarError(
        "DAEMON_FAILED", f"The daemon did not start. See {paths.log_file()}.\n{report[-1000:]}".strip()
    )
