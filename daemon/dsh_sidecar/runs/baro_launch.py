"""The command line and the limits with which an attempt's baro is started."""

import os
from collections.abc import Mapping

import anyio

from dsh_sidecar.baro import command
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.runs.closing import time_left_ms
from dsh_sidecar.runs.folder import GOAL
from dsh_sidecar.runs.jobs import Orders
from dsh_sidecar.runs.launcher import Launcher
from dsh_sidecar.runs.lifecycle import Turn
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.records import Merged
from dsh_sidecar.settings.files import Config
from dsh_sidecar.settings.programs import find_program
from dsh_sidecar.workspaces.records import Workspace

_HELP_TIMEOUT = 15


def baro_run_id(run: LiveRun, turn: Turn) -> str:
    return run.run_id if turn.number == 1 else f"{run.run_id}-{turn.number}"


async def baro_orders(
    run: LiveRun, turn: Turn, workspace: Workspace, launcher: Launcher, config: Config
) -> Orders:
    settings, trail = launcher.settings, run.course.trail
    program = find_program(settings.command, launcher.env.get("PATH", os.defpath))
    argv = [
        program,
        "--headless",
        "--cwd",
        workspace.cwd,
        *command.flags(settings.args, cwd=run.request.cwd, local_only=settings.local_only),
    ]
    goal = run.request.goal + _what_is_done(trail.merged)
    if len(goal) > command.MAX_ARGUMENT_GOAL and await takes_goal_file(program, launcher.env):
        folder = run.folder.of_attempt(turn.number)
        folder.create()
        folder.write(GOAL, goal.encode())
        argv += [command.GOAL_FILE_FLAG, folder.file(GOAL)]
    else:
        # The goal itself was found to fit when it was submitted, so only the list of stories can be cut.
        argv += ["--", goal[: max(command.MAX_ARGUMENT_GOAL, len(run.request.goal))]]
    orders = launcher.orders(argv, workspace, workspace.cwd, time_left_ms(run, turn))
    orders.submitter.env["BARO_RUN_ID"] = baro_run_id(run, turn)
    orders.is_baro, orders.output_cap = True, int(config.max_output_mb * 1e6)
    orders.max_cost_usd = settings.max_cost_usd and settings.max_cost_usd - trail.spent_usd
    orders.prices = run.request.lane(turn.lane).prices
    return orders


async def takes_goal_file(program: str, env: Mapping[str, str]) -> bool:
    """baro's version number is unreliable, so its help is asked instead."""
    with anyio.move_on_after(_HELP_TIMEOUT):
        try:
            return command.GOAL_FILE_FLAG in (await run_program([program, "--help"], cwd="/", env=env)).text
        except ProgramError:
            pass
    return False


def _what_is_done(merged: Merged | None) -> str:
    if not merged:
        return ""
    stories = "\n".join(f"- {story.id}: {story.title}" for story in merged.stories)
    return f"\n\nThese stories are already merged, so do not repeat them:\n{stories}"
