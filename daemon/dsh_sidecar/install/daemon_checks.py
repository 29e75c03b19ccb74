"""`doctor`'s checks of the daemon, its socket and its service."""

import os
import shlex
import socket
import stat

from dsh_sidecar import __version__, paths
from dsh_sidecar.client.connection import connect
from dsh_sidecar.client.lifecycle import lock_holder
from dsh_sidecar.install import service
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.unit_files import SERVICE_UNIT, UNITS, is_current, unit_file
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import HELLO
from dsh_sidecar.protocol.rpc import Empty, Hello

SETUP = "dsh-sidecar setup"

_PATIENCE = 10


def check_daemon() -> tuple[list[Finding], str | None]:
    """Also the daemon's version, if it answers. One that is down is started, to see that it can be."""
    socket.setdefaulttimeout(_PATIENCE)
    try:
        was_running = bool(lock_holder())
        with connect() as daemon:
            hello = daemon.call(HELLO, Empty())
    except TimeoutError:
        fix = f"kill -9 {pid}   # its runs go on" if (pid := lock_holder()) else SETUP
        failure = Finding("daemon", "failure", f"it has not answered in {_PATIENCE} s", fix)
    except SidecarError as error:
        logs = service.JOURNAL_COMMAND if unit_file(SERVICE_UNIT).exists() else paths.log_file()
        failure = Finding("daemon", "failure", error.message, f"mend that and try again; the log is {logs}")
    else:
        return [_judge_daemon(hello, was_running=was_running), _check_socket(daemon.path)], hello.version
    return [failure, Finding("socket", "skipped", "no daemon answers")], None


def check_service() -> list[Finding]:
    if not service.has_user_manager():
        units = Finding("units", "skipped", "no systemd user manager, so the daemon starts on demand")
        return [units, Finding("linger", "skipped", "no systemd user manager")]
    linger = (
        Finding("linger", "ok", "runs go on after you log out")
        if service.is_lingering()
        else Finding("linger", "warning", "off, so runs may end when you log out", "loginctl enable-linger")
    )
    return [_check_units(), linger]


def _judge_daemon(hello: Hello, *, was_running: bool) -> Finding:
    detail = f"{hello.version}, pid {hello.pid}"
    if hello.version != __version__:
        return Finding("daemon", "failure", f"{detail}, but this command is {__version__}", SETUP)
    return Finding("daemon", "ok", detail if was_running else f"{detail}, started just now")


def _check_socket(path: str) -> Finding:
    for entry in (os.path.dirname(path), path):
        if (mode := stat.S_IMODE(os.stat(entry).st_mode)) & 0o077:
            fix = shlex.join(["chmod", "go-rwx", entry])
            return Finding("socket", "failure", f"{entry} is open to other users (mode {mode:o})", fix)
    return Finding("socket", "ok", path)


def _check_units() -> Finding:
    if service.is_declined():
        return Finding("units", "skipped", "you chose --no-service, so the daemon starts on demand")
    if not service.is_installed():
        return Finding("units", "warning", "not installed, so nothing restarts a daemon that hangs", SETUP)
    for unit in UNITS:
        if not is_current(unit):
            return Finding("units", "failure", f"{unit_file(unit)} is not this installation's", SETUP)
        if (state := service.unit_property(unit, "UnitFileState")) != "enabled":
            return Finding("units", "failure", f"{unit} is {state or 'unknown to systemd'}", SETUP)
    for unit in UNITS:
        if (state := service.unit_property(unit, "ActiveState")) != "active":
            detail = f"{unit} is {state}; `{service.JOURNAL_COMMAND}` may say why"
            return Finding("units", "failure", detail, SETUP)
    if (mode := service.unit_property(SERVICE_UNIT, "KillMode")) != "process":
        detail = f"an override sets KillMode={mode}, so a restart would end every run"
        return Finding("units", "failure", detail, f"systemctl --user edit {SERVICE_UNIT}")
    return Finding("units", "ok", "enabled and active")
