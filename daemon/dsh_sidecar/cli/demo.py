import sys
import textwrap
import time
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from dsh_sidecar.cli.watching import watch_run
from dsh_sidecar.demo.crash import crash_in_mid_run
from dsh_sidecar.demo.delegation import GOAL, delegate_from_dsh, delegate_through_socket
from dsh_sidecar.demo.lanes import learned_skills, route_tasks
from dsh_sidecar.demo.stage import Stage, open_stage
from dsh_sidecar.install.programs import find_dsh
from dsh_sidecar.text import plain

_MAX_WIDTH = 100
_console = Console(highlight=False, markup=False, soft_wrap=True)


def command(
    no_dsh: Annotated[
        bool, typer.Option("--no-dsh", help="Do not use dsh, even if it is installed.")
    ] = False,
) -> None:
    """Show it all at work, with a simulated baro.

    It needs no account and no network, touches none of your files, and leaves nothing behind.

    Example: dsh-sidecar demo
    """
    started = time.monotonic()
    dsh = None if no_dsh else find_dsh()
    _console.print("dsh-sidecar demo", style="bold")
    _say(
        "baro is simulated here, and no model is called. The daemon, the processes and the commits are "
        "real, in a scratch folder."
    )
    with open_stage() as stage:
        _show_delegation(stage, dsh)
        _show_crash(stage)
        _show_routing(stage)
    _heading(f"Done in {time.monotonic() - started:.0f} s. Nothing is left behind.")
    print('  dsh-sidecar run "a goal"   hand a goal to the real baro')
    print("  dsh-sidecar setup          put the plugin into dsh")
    print("  dsh-sidecar doctor         see what is missing")


def _show_delegation(stage: Stage, dsh: str | None) -> None:
    _heading("1. Delegate a goal")
    if dsh:
        _say(f'Real dsh starts, and its scripted model calls the baro tool: "{GOAL}".')
    else:
        _say(f'Without dsh, the goal goes straight to the daemon\'s socket: "{GOAL}".')
    print()
    with delegate_from_dsh(stage, dsh) if dsh else delegate_through_socket(stage) as delegation:
        watch_run(delegation.run_id)
        if not sys.stdout.isatty():
            print()
        _say("What dsh's model is told:" if dsh else "What the caller is told:")
        _quote(delegation.reply())
    print()
    _say("What git has:")
    _quote(stage.git("log", "--format=%h %s", "main.."))


def _show_crash(stage: Stage) -> None:
    _heading("2. Kill the daemon in mid-run")
    for line in crash_in_mid_run(stage):
        _quote(line)
        _let_it_be_read()


def _show_routing(stage: Stage) -> None:
    _heading("3. Let SAGE choose between two baro lanes")
    _say("The cheap lane claims to be the better one, but its work fails verification.")
    print()
    for goal, attempts in route_tasks(stage):
        steps = [
            Text(f"{one.lane}: {one.verdict}", "green" if one.is_completed else "red") for one in attempts
        ]
        _console.print(Text.assemble(f"  {goal:<18}", Text(", then ").join(steps)))
        _let_it_be_read()
    print()
    _say("What SAGE has learned of their skill, from baro's verdicts alone:")
    for skill in learned_skills():
        _quote(
            "{lane:<8} claimed {declared:.2f}, learned {learned:.2f} ± {uncertainty:.2f}".format_map(skill)
        )


def _let_it_be_read() -> None:
    if sys.stdout.isatty():
        time.sleep(0.4)


def _heading(text: str) -> None:
    _let_it_be_read()
    _console.print(f"\n{text}", style="bold cyan")


def _say(text: str, indent: str = "") -> None:
    width = min(_console.width, _MAX_WIDTH)
    for line in plain(text).strip().splitlines():
        print(textwrap.fill(line, width, initial_indent=indent, subsequent_indent=indent), flush=True)


def _quote(text: str) -> None:
    _say(text, indent="  ")
