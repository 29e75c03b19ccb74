"""Checks what a client asks for, and parts it into a request that can be stored and the credentials that cannot."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from dsh_sidecar.baro import command
from dsh_sidecar.clock import boot_id, now_ms
from dsh_sidecar.git.repository import Repository, find_repository
from dsh_sidecar.lanes.catalog import Declared, implied_name, lanes_for
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.runs import StartRun
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs.baro_launch import takes_goal_file
from dsh_sidecar.runs.environment import (
    Environment,
    is_credential,
    refuse_secrets,
    split_environment,
)
from dsh_sidecar.runs.launcher import Surroundings
from dsh_sidecar.runs.records import FORMAT, Request, Requester, RunLane
from dsh_sidecar.runs.vault import Credentials
from dsh_sidecar.settings.files import Config
from dsh_sidecar.settings.layers import Layer, Settings, layer_of, resolve
from dsh_sidecar.settings.programs import find_program
from dsh_sidecar.text import one_line
from dsh_sidecar.workspaces.bases import check_base

_LABEL_LENGTH = 80
_TOOL_VARIABLES = (
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)


@dataclass(repr=False)
class Proposal:
    """A run that could be admitted. `base` is `head`, `working` or a revision, and `env` is for git."""

    request: Request
    settings: Settings
    repository: Repository
    base: str
    surroundings: Surroundings
    credentials: Credentials
    env: dict[str, str]


async def propose(start: StartRun, submitter: Submitter, agents: Sequence[Agent], config: Config) -> Proposal:
    """Raises, with the cause and the next step, before anything exists that would need undoing."""
    goal, cwd = command.checked_goal(start.goal), _checked_directory(start.cwd)
    if start.after and start.base:
        raise SidecarError("INVALID_PARAMS", "`after` starts from another run's work, so leave `base` out.")
    env = split_environment(submitter.env, start.env).plain
    repository = await find_repository(cwd, env)
    layers = _layers(config, repository, start)
    settings = resolve(layers)
    lanes = _lanes(start, settings, agents, config)
    environments = {}
    for lane in lanes:
        in_lane = resolve([*layers, *lane.layers])
        environments[lane.name] = split_environment(
            submitter.env, in_lane.env, in_lane.pass_env, pushes=in_lane.pushes
        )
        await _check_lane(start, goal, cwd, in_lane, environments[lane.name])
    is_callers_own = start.origin.route_id or (start.origin.session_id and not start.origin.background)
    base = settings.base or ("working" if is_callers_own and not settings.pushes else "head")
    await check_base(repository, base, env)

    shared = environments[lanes[0].name].plain.items()
    common = {
        name: value
        for name, value in shared
        if all(each.plain.get(name) == value for each in environments.values())
    }
    added = {name: dict(each.plain.items() - common.items()) for name, each in environments.items()}
    request = Request(
        format=FORMAT,
        run_id=os.urandom(6).hex(),
        created_at=now_ms(),
        goal=goal,
        label=one_line((start.label or "").strip() or goal, _LABEL_LENGTH),
        cwd=cwd,
        project=repository.main,
        layers=list(map(_storable, layers)),
        lanes=[_run_lane(lane, environments[lane.name]) for lane in lanes],
        tools={name: env[name] for name in _TOOL_VARIABLES if name in env},
        origin=Requester(*msgspec.structs.astuple(start.origin)),
        request_id=start.request_id,
        repository=repository,
        env_names=sorted({*start.env, *(name for lane in lanes if lane.card for name in lane.card.env)}),
        withheld=sorted({name for each in environments.values() for name in each.withheld}),
        boot_id=boot_id(),
    )
    credentials = {name: each.credentials for name, each in environments.items() if each.credentials}
    return Proposal(
        request, settings, repository, base, Surroundings(submitter.with_env(common), added), credentials, env
    )


async def settings_in(cwd: str, asked: RunSettings, submitter: Submitter, config: Config) -> Settings:
    """What would hold for a run there, before its lane. `cwd` need not be a repository."""
    repository = None
    with suppress(SidecarError):
        repository = await find_repository(cwd, split_environment(submitter.env, asked.env).plain)
    return resolve(_layers(config, repository, asked))


def _layers(config: Config, repository: Repository | None, asked: RunSettings) -> list[Layer]:
    tables = config.tables_for(_places(repository)) if repository else []
    return [layer_of(each) for each in (config, *tables, asked)]


def _lanes(start: StartRun, settings: Settings, agents: Sequence[Agent], config: Config) -> list[Declared]:
    # `origin.lane` only names what the caller's own flags do, so it need not be declared.
    if start.origin.lane and not start.lane and start.origin.lane not in config.lanes:
        return [Declared(start.origin.lane)]
    named = start.lane or start.origin.lane or settings.lane
    return lanes_for(config.lanes, agents, implied=implied_name(settings.args), named=named)


async def _check_lane(
    start: StartRun, goal: str, cwd: str, settings: Settings, environment: Environment
) -> None:
    texts = {
        "goal": goal,
        "label": start.label,
        "args": " ".join(settings.args),
        "setup": settings.setup,
        "check": settings.check,
    }
    refuse_secrets({name: text for name, text in texts.items() if text}, environment.secrets)
    command.flags(settings.args, cwd=cwd, local_only=settings.local_only)
    program = find_program(settings.command, environment.plain.get("PATH", os.defpath))
    if len(goal) > command.MAX_ARGUMENT_GOAL and not await takes_goal_file(program, environment.plain):
        raise command.goal_too_long(goal, command.MAX_ARGUMENT_GOAL)


def _run_lane(lane: Declared, environment: Environment) -> RunLane:
    return RunLane(
        name=lane.name,
        layers=list(map(_storable, lane.layers)),
        prices=(lane.prices.input, lane.prices.output) if lane.prices else None,
        max_runs=lane.max_runs,
        card=_storable(msgspec.to_builtins(lane.card)) if lane.card else None,
        credential_names=sorted(environment.credentials),
    )


def _storable(layer: Mapping[str, object]) -> Layer:
    env = layer.get("env")
    plain = (
        {name: value for name, value in env.items() if not is_credential(name, value)}
        if isinstance(env, dict)
        else {}
    )
    return {**layer, "env": plain}


def _places(repository: Repository) -> list[str]:
    """What a `[repos]` table may name, the most general first."""
    parts = repository.subdirectory.split("/") if repository.subdirectory else []
    return [repository.main, *("/".join([repository.top, *parts[:depth]]) for depth in range(len(parts) + 1))]


def _checked_directory(cwd: str) -> str:
    shown = one_line(cwd, 300)
    if not os.path.isabs(cwd):
        raise SidecarError("CWD_INVALID", f"`cwd` {shown!r} is not an absolute path. Give the full path.")
    if not os.path.isdir(cwd):
        raise SidecarError("CWD_INVALID", f"There is no directory {shown}. Create it, or correct `cwd`.")
    if not os.access(cwd, os.W_OK | os.X_OK):
        raise SidecarError("CWD_INVALID", f"{shown} is not writable. Change its permissions, or `cwd`.")
    return cwd.rstrip("/") or "/"
