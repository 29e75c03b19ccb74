"""Gives a process a systemd scope of its own, so that stopping its starter's unit does not end it."""

import os
import shutil
import subprocess
from collections.abc import Mapping

_PATIENCE = 10


def in_own_scope(argv: list[str], name: str, env: Mapping[str, str]) -> list[str]:
    """`argv` as it is where no user manager would take it. The process keeps its pid and descriptors."""
    program = shutil.which("systemd-run", path=os.defpath)
    if not program or not os.path.exists(f"{env.get('XDG_RUNTIME_DIR')}/systemd/private"):
        return argv
    scoped = [program, "--user", "--scope", "--quiet", "--collect"]
    # A manager can refuse, as it does in a container, and then nothing would start at all.
    try:
        subprocess.run([*scoped, "true"], env=env, capture_output=True, timeout=_PATIENCE, check=True)
    except (subprocess.SubprocessError, OSError):
        return argv
    return [*scoped, f"--unit=dsh-sidecar-{name}-{os.urandom(3).hex()}", "--", *argv]
