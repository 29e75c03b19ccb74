"""Starts a daemon on demand."""

import os
import re
import subprocess
import sys

from dsh_sidecar import paths
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.scopes import in_own_scope, is_holding_the_manager

# -P keeps the current directory, which may be anybody's repository, off the import path.
DAEMON_COMMAND = [sys.executable, "-P", "-X", "utf8", "-m", "dsh_sidecar.server"]

# The daemon outlives the shell that started it, and should not keep that shell's credentials. It needs
# its folders, and the desktop's addresses for a `notify` command.
_DAEMON_VARIABLES = re.compile(
    r"PATH|HOME|USER|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|PYTHON(PATH|HOME)|(WAYLAND_)?DISPLAY|DBUS_SESSION_BUS_ADDRESS"
)


def start_daemon() -> None:
    env = {name: value for name, value in os.environ.items() if _DAEMON_VARIABLES.fullmatch(name)}
    daemon = [*DAEMON_COMMAND, "--on-demand"]
    if not is_holding_the_manager():
        daemon = in_own_scope(daemon, "daemon", env)
    # The shell exits at once, so the daemon is nobody's child to reap or to kill with its own tree.
    detached = ["/bin/sh", "-c", '"$@" <>/dev/null &', "sh", *daemon]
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
