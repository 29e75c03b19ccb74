"""The systemd user service: enabling it, removing it and asking after it."""

import os
import shutil
import subprocess
from pathlib import Path

from dsh_sidecar import paths
from dsh_sidecar.client.lifecycle import stop_daemon
from dsh_sidecar.install.files import replace_text
from dsh_sidecar.install.unit_files import SERVICE_UNIT, SOCKET_UNIT, UNITS, is_current, unit_file, unit_text
from dsh_sidecar.protocol.errors import SidecarError

JOURNAL_COMMAND = "journalctl --user -u dsh-sidecar"


def has_user_manager() -> bool:
    return bool(shutil.which("systemctl")) and _systemctl("show", "--property=Version").returncode == 0


def is_installed() -> bool:
    return any(unit_file(unit).exists() for unit in UNITS)


def is_declined() -> bool:
    """Whether `setup --no-service` still stands."""
    return _declined_file().exists() and not is_installed()


def set_declined(is_declined: bool) -> None:
    if is_declined:
        os.makedirs(paths.state_dir(), 0o700, exist_ok=True)
        _declined_file().touch(0o600)
    else:
        _declined_file().unlink(missing_ok=True)


def _declined_file() -> Path:
    return Path(paths.state_dir(), "no-service")


def enable_service() -> None:
    """Leaves systemd running this installation's daemon, in place of any other. Runs go on."""
    has_moved = unit_file(SOCKET_UNIT).exists() and not is_current(SOCKET_UNIT)
    for unit in UNITS:
        replace_text(unit_file(unit), unit_text(unit))
    # By path, since the manager's XDG_CONFIG_HOME need not be this shell's. It reloads the units too.
    _require("enable", "--force", *(str(unit_file(unit)) for unit in UNITS))
    _require("reset-failed", "dsh-sidecar.*")
    # The socket first: a waiting dsh that found none would start a daemon outside the service.
    _require("restart" if has_moved else "start", SOCKET_UNIT)
    stop_daemon()
    if not os.path.exists(paths.socket_file()):
        _require("restart", SOCKET_UNIT)
    _require("restart", SERVICE_UNIT)


def remove_service() -> bool:
    """Whether there was one."""
    set_declined(False)
    if not is_installed():
        return False
    is_reachable = has_user_manager()
    if is_reachable:
        _require("stop", "dsh-sidecar.*")
        _require("reset-failed", "dsh-sidecar.*")
        _systemctl("disable", *UNITS)
    # Under `su` the manager is out of reach, but it must not find the units at the next login.
    for path in map(unit_file, UNITS):
        for entry in (path, *path.parent.glob(f"*.wants/{path.name}")):
            entry.unlink(missing_ok=True)
    if is_reachable:
        _require("daemon-reload")
    return True


def unit_property(unit: str, name: str) -> str:
    return _systemctl("show", "--value", f"--property={name}", unit).stdout.strip()


def is_lingering() -> bool:
    """Without linger, logind ends the user's manager at logout, and every run with it."""
    command = ["loginctl", "show-user", "--value", "--property=Linger", str(os.getuid())]
    return bool(shutil.which("loginctl")) and _run(command).stdout.strip() == "yes"


def _require(*arguments: str) -> None:
    done = _systemctl(*arguments)
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise SidecarError(
            "SERVICE_FAILED",
            f"`systemctl --user {arguments[0]}` failed: {cause}\nSee `{JOURNAL_COMMAND}`, "
            "or do without the service: `dsh-sidecar uninstall`, then `dsh-sidecar setup --no-service`.",
        )


def _systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return _run(["systemctl", "--user", "--quiet", *arguments])


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
