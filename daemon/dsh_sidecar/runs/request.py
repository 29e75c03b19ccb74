"""Checks what a client asks for, and settles it into a request that holds no credential."""

import contextlib
import os
from collections.abc import Mapping

import anyio
import msgspec

from dsh_sidecar.baro import command
from dsh_sidecar.clock import now_ms
from dsh_sidecar.keeper.contract import FORMAT
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import StartRun
from dsh_sidecar.runs import git
from dsh_sidecar.runs.environment import credentials_in, run_environment
from dsh_sidecar.settings.files import Config
from dsh_sidecar.settings.layers import layer_of, resolve
from dsh_sidecar.settings.programs import find_program
from dsh_sidecar.text import one_line

_LABEL_LENGTH = 80
# A shorter value, such as the password `postgres`, may be in a goal as an ordinary word.
_DISTINCTIVE_LENGTH = 12
_HELP_TIMEOUT = 15


class Request(Message, kw_only=True):
    """`start` has its defaults filled in and `env` emptied. `search_path` and `home` are the submitter's."""

    format: int
    run_id: str
    created_at: int
    start: StartRun
    env_names: list[str]
    work_tree: str
    search_path: str
    home: str | None

    def tool_environment(self) -> dict[str, str]:
        """For git and other programs that we run on the run's behalf."""
        return {"PATH": self.search_path} | ({"HOME": self.home} if self.home else {})


class Launch(msgspec.Struct):
    """What only the keeper may hold."""

    argv: list[str]
    env: dict[str, str]
    credentials: list[str]

    def __repr__(self) -> str:
        return f"Launch({self.argv[0]!r})"


def settle(start: StartRun, submitter_env: Mapping[str, str], config: Config) -> tuple[Request, Launch]:
    """Raises, with the cause and the next step, before anything exists that would need undoing."""
    goal = command.checked_goal(start.goal)
    cwd = _checked_directory(start.cwd)
    env = run_environment(submitter_env, start.env)
    search_path = env.get("PATH", os.defpath)
    settings = resolve([layer_of(config), layer_of(start)])
    program, args = find_program(settings.command, search_path), settings.args
    flags = command.flags(args, cwd=cwd, local_only=settings.local_only)
    credentials = credentials_in(env)
    _refuse_credentials({"goal": goal, "label": start.label or "", "args": " ".join(args)}, credentials)
    settled = msgspec.structs.replace(
        start,
        goal=goal,
        cwd=cwd,
        label=one_line((start.label or "").strip() or goal, _LABEL_LENGTH),
        command=program,
        args=args,
        env={},
        dispose_grace_ms=settings.dispose_grace_ms,
        question_timeout_ms=settings.question_timeout_ms,
        timeout_ms=settings.timeout_ms,
        max_cost_usd=settings.max_cost_usd,
    )
    request = Request(
        format=FORMAT,
        run_id=os.urandom(6).hex(),
        created_at=now_ms(),
        start=settled,
        env_names=sorted(start.env),
        work_tree=git.work_tree_of(cwd),
        search_path=search_path,
        home=env.get("HOME"),
    )
    return request, Launch([program, *flags], {"BARO_RUN_ID": request.run_id} | env, credentials)


async def needs_goal_file(request: Request, launch: Launch) -> bool:
    """Whether the goal is too long for an argument. Raises if this baro has no other way to take it."""
    goal = request.start.goal
    if len(goal) <= command.MAX_ARGUMENT_GOAL:
        return False
    # baro's version number is unreliable, so its help is asked instead.
    with anyio.move_on_after(_HELP_TIMEOUT), contextlib.suppress(ProgramError):
        usage = await run_program([launch.argv[0], "--help"], cwd=request.start.cwd, env=launch.env)
        if command.GOAL_FILE_FLAG in usage.text:
            return True
    raise command.goal_too_long(goal, command.MAX_ARGUMENT_GOAL)


def _checked_directory(cwd: str) -> str:
    shown = one_line(cwd, 300)
    if not os.path.isabs(cwd):
        raise SidecarError("CWD_INVALID", f"`cwd` {shown!r} is not an absolute path. Give the full path.")
    if not os.path.isdir(cwd):
        raise SidecarError("CWD_INVALID", f"There is no directory {shown}. Create it, or correct `cwd`.")
    if not os.access(cwd, os.W_OK | os.X_OK):
        raise SidecarError("CWD_INVALID", f"{shown} is not writable. Change its permissions, or `cwd`.")
    return cwd.rstrip("/") or "/"


def _refuse_credentials(fields: dict[str, str], credentials: list[str]) -> None:
    for name, text in fields.items():
        if any(len(credential) >= _DISTINCTIVE_LENGTH and credential in text for credential in credentials):
            raise SidecarError(
                "CREDENTIAL_EXPOSED",
                f"`{name}` holds a credential from `env`, and would be saved and shown by `ps`. "
                "Name the variable instead of its value.",
            )
