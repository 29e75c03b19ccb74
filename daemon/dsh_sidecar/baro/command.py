"""baro's command line, and the lines that it takes on stdin."""

import re

import msgspec

from dsh_sidecar.baro.state import Asked
from dsh_sidecar.protocol.errors import SidecarError

# baro's own cap on a goal given as an argument.
MAX_ARGUMENT_GOAL = 8000
# In UTF-16 units. baro cuts a goal file there, without an error.
MAX_GOAL = 120_000
GOAL_FILE_FLAG = "--goal-file"
DECIDE_YOURSELF = (
    "Nobody is available to answer. Decide yourself: take the most conservative reasonable reading "
    "of the goal, state your assumption and go on without asking again."
)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NO_RUN = "baro would exit without running the goal"
_REFUSED_FLAGS = {
    "--detach": "baro would leave supervision",
    "--": "the goal would become a second argument",
    GOAL_FILE_FLAG: "the goal is passed for you",
    "--resume": "baro would ignore the goal. Use `retry` to go on with a run",
    "--continue": "a run starts in a workspace of its own. Use `revise` to build on a run's work",
    "--base": "the work would not start from the run's base. Set `base` instead",
    "--doctor": _NO_RUN,
    "--help": _NO_RUN,
    "-h": _NO_RUN,
    "--version": _NO_RUN,
    "-V": _NO_RUN,
}


def checked_goal(goal: str) -> str:
    """The goal as baro will get it, or GOAL_INVALID."""
    goal = goal.replace("\r\n", "\n").replace("\r", "\n").strip()
    if not goal:
        raise SidecarError("GOAL_INVALID", "The goal is empty. Say what baro should build.")
    if _length(goal) > MAX_GOAL:
        raise goal_too_long(goal, MAX_GOAL)
    if control := _CONTROL.search(goal):
        where = f"U+{ord(control[0]):04X} at character {control.start() + 1}"
        raise SidecarError("GOAL_INVALID", f"The goal holds the control character {where}. Remove it.")
    return goal


def goal_too_long(goal: str, limit: int) -> SidecarError:
    return SidecarError(
        "GOAL_INVALID",
        f"The goal is too long: {_length(goal):,} characters, and the limit here is {limit:,}. "
        "Shorten it, or put the detail in a file in the repository and name that file.",
    )


def _length(goal: str) -> int:
    return len(goal.encode("utf-16-le", errors="replace")) // 2


def flags(args: list[str], *, cwd: str, local_only: bool) -> list[str]:
    """What follows `--headless` and `--cwd`. baro refuses a repeated flag, so one that we set is passed once."""
    ours = ["--local-only"] if local_only or "--local-only" in args else []
    theirs = []
    remaining = iter(args)
    for arg in remaining:
        name, _, value = arg.partition("=")
        if "\0" in arg:
            raise SidecarError("ARGS_INVALID", "`args` holds a NUL character. Remove it.")
        if name in _REFUSED_FLAGS:
            raise SidecarError("ARGS_INVALID", f"Remove {name} from `args`: {_REFUSED_FLAGS[name]}.")
        if name == "--cwd":
            if (value or next(remaining, "")).rstrip("/") not in (cwd, "."):
                raise SidecarError(
                    "ARGS_INVALID",
                    f"--cwd in `args` differs from the run's directory, {cwd}. Set `cwd` instead.",
                )
        elif arg not in ("--headless", "--local-only"):
            theirs.append(arg)
    return ours + theirs


def answer_line(asked: Asked, text: str) -> bytes:
    ids = {"session_id": asked.session_id, "after_request_id": asked.request_id}
    return msgspec.json.encode({"type": "conversation_message", **ids, "text": text})


def story_message_line(story_id: str, text: str) -> bytes:
    return msgspec.json.encode({"type": "agent_message", "id": story_id, "text": text})
