import os
import shlex
import signal
import sys
import textwrap
import time
from typing import Annotated

import typer

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.output import styled, terminal_columns
from dsh_sidecar.cli.watching import await_run
from dsh_sidecar.client.connection import call
from dsh_sidecar.demo import night
from dsh_sidecar.demo.delegation import GOAL, delegate_from_dsh
from dsh_sidecar.demo.stage import Stage, open_stage, wait_for
from dsh_sidecar.install.programs import find_dsh
from dsh_sidecar.protocol.methods import HELLO
from dsh_sidecar.protocol.rpc import Empty
from dsh_sidecar.testing.baro import Scenario
from dsh_sidecar.text import plain

_MAX_WIDTH = 100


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
    _say(
        "baro is simulated here, and no model is called. The commands, the daemon and the commits are real, "
        "in a scratch folder."
    )
    with open_stage() as stage:
        stage.furnish(night.CONFIG, night.PROJECT)
        run_ids = _show_evening(stage)
        _show_night(stage, run_ids)
        _show_morning(stage, run_ids)
        if dsh:
            _show_dsh(stage, dsh)
    _heading(f"Done in {time.monotonic() - started:.0f} s. Nothing is left behind.")
    print('dsh-sidecar run "a goal"   hand a goal to the real baro')
    print("dsh-sidecar setup          put the plugin into dsh")
    print("dsh-sidecar doctor         see what is missing")


def _show_evening(stage: Stage) -> dict[str, str]:
    _heading("1. Queue three goals, and keep working")
    stage.baro.script(Scenario(), when=night.SCRIPT)
    run_ids = {}
    for goal in night.SCRIPT:
        run_ids[goal] = _type(stage, "dsh-sidecar", "run", "--detach", goal, is_shown=False).strip()
        print(run_ids[goal])
    (stage.repository / "README.md").write_text("# shop\n\nHalf a sentence of my\n")
    wait_for(lambda: len(stage.baro.reached(night.HELD)) == len(run_ids), "the runs to get under way")
    _type(stage, "dsh-sidecar", "status")
    _say("\nEach works in its own copy of the repository. Yours holds your own edit, and nothing else:")
    _type(stage, "git", "status", "--short", "--branch")
    return run_ids


def _show_night(stage: Stage, run_ids: dict[str, str]) -> None:
    _heading("2. Overnight, things go wrong")
    killed = call(HELLO, Empty()).pid
    os.kill(killed, signal.SIGKILL)
    stage.baro.release(night.HELD)
    _say(f"The daemon crashes (kill -9 {killed}). The runs go on, and a new daemon takes them over.")
    _say("A lane is a way to run baro. There are two here, claude and codex.")
    for goal, run_id in run_ids.items():
        run = await_run(run_id)
        print(styled(f"\n{goal}", "bold"))
        for number, attempt in enumerate(run.attempts, 1):
            tone = "green" if attempt.classification == "succeeded" else "red"
            print(styled(f"  {describe.attempt_line(number, attempt)}", tone))
        if goal in night.MORALS:
            _say(night.MORALS[goal], indent="  ")
        _let_it_be_read()


def _show_morning(stage: Stage, run_ids: dict[str, str]) -> None:
    _heading("3. In the morning, review and land")
    _type(stage, "dsh-sidecar", "status")
    _type(stage, "dsh-sidecar", "diff", run_ids[night.THEME][:6], "--stat")
    _type(stage, "dsh-sidecar", "land", *(run_id[:6] for run_id in run_ids.values()))
    _say("\nAll three are in main, and your edit is as you left it:")
    _type(stage, "git", "log", "--oneline", "--first-parent")
    _type(stage, "git", "status", "--short")


def _show_dsh(stage: Stage, dsh: str) -> None:
    _heading("4. The same from dsh")
    _say(f'Real dsh starts, and its scripted model calls the baro tool with "{GOAL}". The model is told:\n')
    _say(delegate_from_dsh(stage, dsh), indent="  ")


def _type(stage: Stage, *words: str, is_shown: bool = True) -> str:
    print(styled(f"\n$ {shlex.join(words)}", "bold"), flush=True)
    output = stage.run(*words, is_shown=is_shown)
    _let_it_be_read()
    return output


def _let_it_be_read() -> None:
    if sys.stdout.isatty():
        time.sleep(0.4)


def _heading(text: str) -> None:
    print(styled(f"\n{text}", "cyan"), flush=True)


def _say(text: str, indent: str = "") -> None:
    width = min(terminal_columns() or _MAX_WIDTH, _MAX_WIDTH)
    for line in plain(text).split("\n"):
        print(textwrap.fill(line, width, initial_indent=indent, subsequent_indent=indent), flush=True)
