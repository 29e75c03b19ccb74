"""The other programs that we need, and `doctor`'s checks of them. None of these calls a model."""

import os
import re
import shutil
import subprocess
import sys

from dsh_sidecar import paths
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.profiles import dsh_home

_OLDEST_DSH, _FIRST_UNSUPPORTED_DSH = (0, 1, 2), (0, 3, 0)
_PATIENCE = 20


def find_dsh() -> str | None:
    """dsh's own wheel puts the command beside our interpreter, which need not be on PATH."""
    return shutil.which("dsh") or shutil.which("dsh", path=os.path.dirname(sys.executable))


def check_baro(command: str) -> Finding:
    fix = f"npm install -g baro-ai   # or set `command` in {paths.config_file()}"
    return _check_program("baro", os.path.expanduser(command), fix)


def check_git() -> Finding:
    return _check_program("git", "git", "install git with your system's package manager")


def check_dsh() -> Finding:
    fix = "install a dsh from 0.1.2 to 0.2.x"
    if not (dsh := find_dsh()):
        return Finding("dsh", "warning", "not on PATH; `dsh-sidecar run` works without it", fix)
    found = _check_program("dsh", dsh, fix)
    if found.status != "ok":
        return found
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", found.detail)
    if version and _OLDEST_DSH <= tuple(map(int, version.groups())) < _FIRST_UNSUPPORTED_DSH:
        return found
    return Finding("dsh", "failure", f"the plugin does not support {found.detail}", fix)


def _check_program(check: str, command: str, fix: str) -> Finding:
    if not (path := shutil.which(command)):
        return Finding(
            check, "failure", f"{command} is not {'a program' if '/' in command else 'on PATH'}", fix
        )
    try:
        done = subprocess.run(
            [path, "--version"],
            # The dsh of the wheel prints not even its version without it.
            env=os.environ | {"DSH_HOME": str(dsh_home())},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding(check, "failure", f"{path} does not run: {error}", fix)
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        return Finding(check, "failure", f"`{path} --version` failed: {last_words}", fix)
    version = done.stdout.strip().partition("\n")[0]
    return Finding(check, "ok", f"{version} at {path}")
