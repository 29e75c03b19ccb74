"""git, as baro and its agents run it: with the repository's own hooks and settings."""

import functools
import subprocess
from pathlib import Path

_STAND_IN = ("-c", "user.name=Simulated baro", "-c", "user.email=baro@example.invalid")


class GitError(Exception):
    """Holds git's own words."""


def git(cwd: Path, *args: str) -> str:
    identity = _identity(cwd) if args[0] in ("commit", "merge") else ()
    done = subprocess.run(["git", *identity, *args], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise GitError((done.stderr or done.stdout).decode(errors="replace").strip())
    return done.stdout.decode(errors="replace").strip()


def ask_git(cwd: Path, *args: str) -> str | None:
    """None where git fails, which baro mostly takes for a no."""
    try:
        return git(cwd, *args)
    except (GitError, OSError):
        return None


@functools.cache
def _identity(cwd: Path) -> tuple[str, ...]:
    """Unlike baro, the demo must work for somebody whom git does not know."""
    return () if ask_git(cwd, "config", "user.email") else _STAND_IN
