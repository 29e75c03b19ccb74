"""Finds and signals a run's processes. The Linux-only calls of the keeper are all here.

While the keeper lives, every process of the run is its descendant, because it is a subreaper. If it
is killed they scatter, so they also carry a tag: a value of the file-lock limit, which Linux no
longer enforces. Unlike a variable or a session, it survives `env -i` and `setsid`.
"""

import os
import resource

_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10


def _tag(run_id: str) -> int:
    return 1 << 60 | int(run_id, 16)


def claim_descendants(run_id: str) -> None:
    """Makes this process adopt its orphaned descendants, and tags them."""
    import ctypes  # The daemon loads this module too, and has no use for ctypes.

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (_tag(run_id), hard))


def signal_descendants(*signals: int) -> None:
    for pid in _members({os.getpid()}, tag=None):
        for number in signals:
            send(pid, number)


def signal_run(run_id: str, number: int) -> int:
    """Signals every tagged process but the caller, and their descendants. Returns how many it reached."""
    return sum(send(pid, number) for pid in _members(set(), tag=_tag(run_id)))


def send(target: int, number: int) -> bool:
    """Signals a process, or a group if `target` is negative. False if it is gone or not ours."""
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _members(members: set[int], *, tag: int | None) -> set[int]:
    children: dict[int, list[int]] = {}
    for pid in [int(name) for name in os.listdir("/proc") if name.isdigit()]:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split(None, 2)[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(pid)
                if tag and resource.prlimit(pid, _RLIMIT_LOCKS)[0] == tag:
                    members.add(pid)
        except (OSError, ValueError):
            continue  # It has exited, or belongs to another user.
    pending = list(members)
    while pending:
        found = set(children.get(pending.pop(), ())) - members
        members |= found
        pending += found
    return members - {os.getpid()}
