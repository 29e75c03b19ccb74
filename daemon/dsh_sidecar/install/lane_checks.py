"""`doctor`'s checks of every way in which a run could call baro. None of them calls a model."""

import fnmatch
import functools
import os
import shutil
from collections.abc import Iterator, Sequence

from dsh_sidecar import paths
from dsh_sidecar.baro.command import flags
from dsh_sidecar.bridge.config import PluginConfig
from dsh_sidecar.install.findings import Finding
from dsh_sidecar.install.programs import check_program, output_of
from dsh_sidecar.lanes.catalog import implied_name, lanes_for
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.settings.files import Config
from dsh_sidecar.settings.layers import Layer, Settings, flag_value, layer_of, resolve
from dsh_sidecar.settings.programs import find_program

_ROLES = ("architect", "planner", "story", "critic", "surgeon")
# The backends that are programs of their own. baro calls the others over HTTP.
_AGENT_PROGRAMS = ("claude", "codex", "opencode", "pi", "devin")
_SANDBOX_PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat"}
_NO_SANDBOX = "BARO_UNSAFE_NO_SANDBOX"
# baro's version number is unreliable. This flag is about as old as its sandbox.
_FLAG_OF_NEWER_BARO = "--base"


def check_lanes(config: Config, plugins: list[PluginConfig]) -> Iterator[Finding]:
    """Each lane under each table and profile. One that comes out the same as before is not repeated."""
    places: list[tuple[str, list[Layer], Sequence[Agent]]] = [
        ("", [], []),
        *((f" in {name}", [layer_of(table)], []) for name, table in config.repos.items()),
        *((" from dsh", [layer_of(plugin.run)], plugin.sage.agents) for plugin in plugins),
    ]
    seen: set[object] = set()
    for place, over, agents in places:
        layers = [layer_of(config), *over]
        common = resolve(layers)
        try:
            lanes_for(config.lanes, agents, implied=implied_name(common.args), named=common.lane)
            lanes = lanes_for(config.lanes, agents, implied=implied_name(common.args), named=None)
        except SidecarError as error:
            yield Finding("lane", "failure", f"runs{place}: {error.message}", "correct that setting")
            continue
        for lane in lanes:
            settings = resolve([*layers, *lane.layers])
            for finding in _check_lane(settings):
                if (key := (finding, finding.check == "lane" and lane.name)) not in seen:
                    seen.add(key)
                    name = f"{lane.name}{place}: " * (finding.check == "lane")
                    yield Finding(finding.check, finding.status, name + finding.detail, finding.fix)


def _check_lane(settings: Settings) -> Iterator[Finding]:
    env = os.environ | settings.env
    search_path = env.get("PATH", os.defpath)
    yield (baro := _check_baro(settings.command, search_path))
    if baro.status != "ok":
        return
    try:
        # baro reads its flags in order, so it refuses a bad one before it prints its help.
        words = flags(settings.args, cwd=".", local_only=True)
        usage = output_of(find_program(settings.command, search_path), *words, "--help")
    except SidecarError as error:
        yield Finding("lane", "failure", error.message, "correct its `args`")
        return
    backends = _backends(settings.args)
    is_sandboxed = _FLAG_OF_NEWER_BARO in usage.split() and env.get(_NO_SANDBOX) != "1"
    faults = [
        *_missing_agents(backends, settings, search_path),
        *(_sandbox_faults(backends, search_path) if is_sandboxed else []),
    ]
    yield from faults or [Finding("lane", "ok", f"runs on {' and '.join(sorted(set(backends.values())))}")]


@functools.cache
def _check_baro(command: str, search_path: str) -> Finding:
    fix = f"npm install -g baro-ai   # or set `command` in {paths.config_file()}"
    return check_program("baro", command, fix, search_path)


def _backends(args: list[str]) -> dict[str, str]:
    """Which backend plays each of baro's roles."""
    usual = flag_value(args, "--llm") or "claude"
    presets = {"hybrid": dict.fromkeys(_ROLES, "claude") | {"story": "codex"}}.get(usual, {})
    return {role: flag_value(args, f"--{role}-llm") or presets.get(role, usual) for role in _ROLES}


def _missing_agents(backends: dict[str, str], settings: Settings, search_path: str) -> Iterator[Finding]:
    for name in sorted(set(backends.values()) & set(_AGENT_PROGRAMS)):
        if shutil.which(name, path=search_path):
            continue
        if name == "claude" and not flag_value(settings.args, "--llm"):
            # A wrapper, a .barorc or `run --arg` may choose another.
            detail = "claude, which baro uses unless `--llm` names another, is not on PATH"
            yield Finding("lane", "warning", detail, 'install Claude Code, or set args = ["--llm", "…"]')
        else:
            yield Finding("lane", "failure", f"{name} is not on PATH", f"install {name}, and log in to it")
    key = "OPENAI_API_KEY"
    is_passed = key in settings.env or any(fnmatch.fnmatchcase(key, glob) for glob in settings.pass_env)
    if "openai" in backends.values() and not is_passed:
        detail = f"{key} is withheld from runs that are not given it with --env"
        yield Finding("lane", "warning", detail, f'set passEnv = ["{key}"] for this lane')


def _sandbox_faults(backends: dict[str, str], search_path: str) -> Iterator[Finding]:
    if refused := sorted(set(backends.values()) & set(_AGENT_PROGRAMS) - {"claude"}):
        detail = (
            f"this baro has no sandbox for {' or '.join(refused)} on Linux, and refuses to run without one"
        )
        fix = f'use another lane or, to run its agents unconfined, set env = {{ {_NO_SANDBOX} = "1" }} for this one'
        yield Finding("lane", "failure", detail, fix)
    missing = [
        package for name, package in _SANDBOX_PROGRAMS.items() if not shutil.which(name, path=search_path)
    ]
    if backends["story"] == "claude" and missing:
        detail = f"this baro's sandbox needs {' and '.join(missing)}, or no story runs"
        yield Finding(
            "lane", "failure", detail, f"install {' and '.join(missing)} with your system's package manager"
        )
