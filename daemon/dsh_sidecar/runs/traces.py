"""What baro leaves outside its stream: its lock file and its own log."""

import contextlib
import os
import re


def remove_stale_lock(cwd: str) -> None:
    """A killed baro leaves its lock as an untracked file, and a reused pid in it blocks the next run."""
    path = f"{cwd}/baro.lock"
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path) as file:
                pid = int(file.read(9))
            if pid > 0 and not os.path.exists(f"/proc/{pid}"):
                os.unlink(path)


def find_audit_log(home: str, cwd: str, started_at: int, ended_at: int) -> str | None:
    """No event names the log. baro names it for the directory and the second at which it began."""
    directory = f"{home}/.baro/runs"
    project = re.sub(r"[ \t\n]", "_", os.path.basename(os.path.realpath(cwd)))
    pattern = re.compile(rf"{re.escape(project)}-(\d+)\.jsonl")
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(directory), reverse=True):
            if (match := pattern.fullmatch(name)) and started_at // 1000 <= int(match[1]) <= ended_at // 1000:
                return f"{directory}/{name}"
    return None
