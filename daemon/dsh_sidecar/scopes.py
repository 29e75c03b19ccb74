"""Gives a process a systemd scope of its own, so that stopping its starter's unit does not end it."""

import contextlib
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Mapping

_PATIENCE = 20
# By default, a build that the kernel kills for its memory stops the whole scope. An older systemd
# refuses the setting, and does not do that either.
_SETTINGS: tuple[list[str], ...] = (["--property=OOMPolicy=continue"], [])


def in_own_scope(argv: list[str], name: str, env: Mapping[str, str]) -> list[str]:
    """`argv` as it is where no user manager would take it. The process keeps its pid and descriptors."""
    program = shutil.which("systemd-run", path=os.defpath)
    # A system service or a cron job is not told of the manager, and must not depend on one that a logout ends.
    runtime = env.get("XDG_RUNTIME_DIR") or (_is_lingering() and f"/run/user/{os.getuid()}")
    if not program or not runtime or not os.path.exists(f"{runtime}/systemd/private"):
        return argv
    command = [
        "/usr/bin/env",
        f"XDG_RUNTIME_DIR={runtime}",
        program,
        "--user",
        "--scope",
        "--quiet",
        "--collect",
    ]
    for settings in _SETTINGS:
        # A manager can refuse, as it does in a container, and then nothing would start at all.
        with contextlib.suppress(subprocess.SubprocessError, OSError):
            # Its status would always read as 0 in a process that ignores SIGCHLD.
            probe = [*command, *settings, "/bin/echo"]
            if subprocess.run(probe, env=env, capture_output=True, timeout=_PATIENCE).stdout:
                return [*command, *settings, f"--unit=dsh-sidecar-{name}-{os.urandom(3).hex()}", "--", *argv]
    return argv


def is_holding_the_manager() -> bool:
    """Without linger, the manager and its scopes last only while some process stays in a login session."""
    with contextlib.suppress(OSError), open("/proc/self/cgroup", "rb") as groups:
        return bool(re.search(rb"/session-\w+\.scope$", groups.read(), re.M)) and not _is_lingering()
    return False


def _is_lingering() -> bool:
    with contextlib.suppress(KeyError):
        return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.getuid()).pw_name}")
    return False
