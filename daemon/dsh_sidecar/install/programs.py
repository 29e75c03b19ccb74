"""The other programs that we need, and `doctor`'s checks of them. None of these calls a model."""

import os
import re
import shutil
import subprocess
import sys

from dsh_sidecar import paths
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.profiles import dsh_home
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.settings.programs import find_program

_OLDEST_DSH, _NEWEST_TESTED_DSH, _FIRST_UNSUPPORTED_DSH = (0, 1, 2), (0, 2, 1), (0, 3, 0)
_OLDEST_GIT = (2, 34)
_PATIENCE = 20


def find_dsh() -> str | None:
    """dsh's own wheel puts the command beside our interpreter, which need not be on PATH."""
    return shutil.which("dsh") or shutil.which("dsh", path=os.path.dirname(sys.executable))


def check_git() -> Finding:
    fix = "install git 2.34 or later with your system's package manager"
    found = check_program("git", "git", fix)
    if found.status == "ok" and _version(found) < _OLDEST_GIT:
        return Finding("git", "failure", f"workspaces need a newer git than {found.detail}", fix)
    return found


def check_dsh() -> Finding:
    fix = "install a dsh from 0.1.2 to 0.2.1"
    if not (dsh := find_dsh()):
        return Finding("dsh", "warning", "not on PATH; `dsh-sidecar run` works without it", fix)
    found = check_program("dsh", os.path.abspath(dsh), fix)
    if found.status != "ok" or _OLDEST_DSH <= _version(found) <= _NEWEST_TESTED_DSH:
        return found
    if _OLDEST_DSH <= _version(found) < _FIRST_UNSUPPORTED_DSH:
        detail = f"{found.detail} is newer than any that the plugin was tested with"
        return Finding("dsh", "warning", detail, f"if it misbehaves, upgrade dsh-sidecar, or {fix}")
    return Finding("dsh", "failure", f"the plugin does not support {found.detail}", fix)


def check_notify(command: list[str]) -> Finding:
    """It is only looked for, since running it would notify somebody."""
    try:
        return Finding("notify", "ok", find_program(command[0], _own_path(), advice=""))
    except SidecarError as error:
        return Finding(
            "notify", "failure", error.message.strip(), f"correct `notify` in {paths.config_file()}"
        )


def check_program(check: str, command: str, fix: str, search_path: str | None = None) -> Finding:
    try:
        path = find_program(command, search_path or _own_path(), advice="")
        version = output_of(path, "--version").strip().partition("\n")[0]
    except SidecarError as error:
        return Finding(check, "failure", error.message.strip(), fix)
    return Finding(check, "ok", f"{version} at {path}")


def output_of(path: str, *args: str) -> str:
    """Raises with the program's own complaint."""
    try:
        done = subprocess.run(
            [path, *args],
            # The dsh of the wheel prints not even its version without it.
            env=os.environ | {"DSH_HOME": str(dsh_home())},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except OSError as error:
        raise SidecarError("PROGRAM_FAILED", f"{path} does not run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise SidecarError("PROGRAM_FAILED", f"{path} did not answer {args[-1]} in {_PATIENCE} s") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit code {done.returncode}"]
        complaint = next((line for line in lines if line.lower().startswith("error")), lines[-1])
        raise SidecarError("PROGRAM_FAILED", f"{path} failed: {complaint}")
    return done.stdout


def _own_path() -> str:
    return os.environ.get("PATH", os.defpath)


def _version(found: Finding) -> tuple[int, ...]:
    number = re.search(r"\d+\.\d+(\.\d+)?", found.detail)
    return tuple(map(int, number[0].split("."))) if number else ()
