"""Finds and signals a run's processes. The Linux-only calls of the keeper are all here.

While the keeper lives, every process of the run is its descendant, because it is a subreaper. If it
is killed they scatter, so they also carry a tag: a value of the file-lock limit, which Linux no
longer enforces. Unlike a variable or a session, it survives `env -i` and `setsid`. A descendant with
another tag of ours is not the run's: it is a daemon that an agent started, or that daemon's run.
"""

import os
import resource

_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10
_OURS = 1 << 60


def _tag(run_id: str) -> int:
    return _OURS | int(run_id, 16)


def claim_descendants(run_id: str) -> None:
    """Makes this process adopt its orphaned descendants, and tags them."""
    import ctypes  # The daemon loads this module too, and has no use for ctypes.

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _wear(_tag(run_id))


def leave_any_run() -> None:
    _wear(_OURS)


def _wear(tag: int) -> None:
    hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
    if hard == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (tag, hard))


def take_limits(limits: dict[int, tuple[int, int]], nice: int) -> None:
    """As far as this process may: only root can raise a hard limit, or lower its niceness."""
    for kind, (soft, hard) in limits.items():
        try:
            resource.setrlimit(kind, (soft, hard))
        except (ValueError, OSError):
            ceiling = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (soft if 0 <= soft < ceiling else ceiling, ceiling))
    try:  # noqa: SIM105 - contextlib is large
        os.setpriority(os.PRIO_PROCESS, 0, nice)
    except PermissionError:
        pass


def signal_descendants(run_id: str, *signals: int) -> int:
    """Returns how many there are."""
    members = _members(_tag(run_id), os.getpid())
    for pid in members:
        for number in signals:
            send(pid, number)
    return len(members)


def signal_run(run_id: str, number: int) -> int:
    """Signals every tagged process but the caller, and their descendants. Returns how many it reached."""
    return sum(send(pid, number) for pid in _members(_tag(run_id), None))


def send(target: int, number: int) -> bool:
    """Signals a process, or a group if `target` is negative. False if it is gone or not ours."""
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _members(tag: int, root: int | None) -> set[int]:
    """The descendants of `root` or, without one, the tagged processes and their descendants."""
    members = {root} if root else set()
    children: dict[int, list[int]] = {}
    for pid in [int(name) for name in os.listdir("/proc") if name.isdigit()]:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split(None, 2)[:2]
        except (OSError, ValueError):
            continue  # It has exited.
        worn = _worn_by(pid)
        if state != b"Z" and worn in (tag, None):
            children.setdefault(int(parent), []).append(pid)
            if worn and not root:
                members.add(pid)
    pending = list(members)
    while pending:
        found = set(children.get(pending.pop(), ())) - members
        members |= found
        pending += found
    return members - {os.getpid()}


def _worn_by(pid: int) -> int | None:
    try:
        limit = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return None  # It has exited, or belongs to another user.
    return limit if limit >> 60 == 1 else None
