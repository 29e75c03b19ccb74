"""baro runs outside dsh's sandbox, so these rules stand in for it. They are pure."""

import os

from dsh_sidecar.protocol.dsh import Audience, Session
from dsh_sidecar.protocol.errors import SidecarError

_FULL_ACCESS = "danger-full-access"
_MAY_WRITE = ("workspace-write", _FULL_ACCESS)


def check_may_write(lineage: list[Session]) -> None:
    """Refuses a session that is read-only, is planning or cannot be read, and every descendant of one."""
    if lineage[-1].is_child:
        raise SidecarError(
            "PARENT_GONE",
            "This subagent's parent session is closed, so its permissions cannot be checked. "
            "Ask again from a top-level session.",
        )
    for session in lineage:
        who = "This session" if session is lineage[0] else "A parent of this session"
        if session.sandbox == "read-only":
            raise SidecarError(
                "READ_ONLY",
                f"{who} is read-only, and delegated work changes files. Ask the user for write access.",
            )
        if session.planning:
            raise SidecarError(
                "PLAN_MODE",
                f"{who} is in plan mode, and delegated work changes files. Have the plan approved first.",
            )
        if session.planning is None or session.sandbox not in _MAY_WRITE:
            raise SidecarError(
                "MODE_UNKNOWN",
                f"{who} may be read-only or in plan mode: the plugin cannot tell on this dsh. "
                "Ask the user to run `dsh-sidecar doctor`, or to use the panel or the command line.",
            )


def choose_directory(lineage: list[Session], configured: str | None, requested: str | None = None) -> str:
    """The user's config may name any directory. One that a model chose must be inside the workspace."""
    top = lineage[-1]
    current = lineage[0].cwd or ""
    directory = os.path.join(current, os.path.expanduser(configured) if configured else requested or ".")
    if not os.path.isabs(directory):
        raise SidecarError("NO_DIRECTORY", "This session has no directory. Set `cwd` in the plugin's config.")
    directory = os.path.realpath(directory)
    workspace = top.workspace or top.cwd
    if configured or top.sandbox == _FULL_ACCESS or not workspace:
        return directory
    workspace = os.path.realpath(workspace)
    if os.path.commonpath([workspace, directory]) != workspace:
        raise SidecarError(
            "OUTSIDE_WORKSPACE", f"{directory} is outside the workspace. Use a directory in {workspace}."
        )
    return directory


def needs_approval(lineage: list[Session], audience: Audience) -> bool:
    return (audience.browser or audience.approver) and any(each.sandbox != _FULL_ACCESS for each in lineage)


def check_approval(outcome: str, lineage: list[Session], audience: Audience) -> None:
    """`unavailable` means that nobody is there, unless dsh serves a browser that ought to have answered."""
    if outcome == "allowed-once" or (outcome == "unavailable" and not audience.browser):
        return
    if lineage[-1].approval == "never":
        why = (
            "This session's approval policy refuses every request. "
            "The user can change it, or set `askBeforeRun: false` in the plugin's config."
        )
    elif outcome == "rejected":
        why = "The user declined. Do not try again unless they ask."
    else:
        why = "The user could not be asked. Try again from the top-level session, while they are there."
    raise SidecarError("NOT_APPROVED", f"Nothing was done. {why}")
