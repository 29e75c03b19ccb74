from typing import Annotated

import typer

from dsh_sidecar.cli.completing import run_ids
from dsh_sidecar.cli.options import Detach, Env, InLane, Json, absolute, milliseconds, variables
from dsh_sidecar.cli.submitting import submit
from dsh_sidecar.protocol.methods import RUN_START
from dsh_sidecar.protocol.runs import Origin, StartRun
from dsh_sidecar.protocol.settings import LandPolicy
from dsh_sidecar.textfile import read_text


def command(
    goal: Annotated[str | None, typer.Argument(metavar="GOAL", help="What baro should build.")] = None,
    goal_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the goal from a file; - is stdin.")
    ] = None,
    cwd: Annotated[str, typer.Option(metavar="DIR", help="The repository to work in.")] = ".",
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REV",
            help="Start from head, from working (with uncommitted changes), or from a revision.",
        ),
    ] = None,
    after: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", autocompletion=run_ids, help="Wait for this run, and start from its work."
        ),
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Prepare the workspace with this, as in 'uv sync'.")
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="The finished work must pass this, as in 'npm test'."),
    ] = None,
    land: Annotated[
        LandPolicy | None,
        typer.Option(help="When completed work lands by itself. attended: unless detached."),
    ] = None,
    lane: InLane = None,
    max_attempts: Annotated[
        int | None,
        typer.Option(min=1, max=10, metavar="N", help="How many lanes may try, if the work fails."),
    ] = None,
    program: Annotated[str | None, typer.Option("--command", metavar="PATH", help="The baro to run.")] = None,
    args: Annotated[
        list[str] | None,
        typer.Option("--arg", metavar="ARG", help="Pass this to baro, as in --arg=--quick. Repeatable."),
    ] = None,
    env: Env = None,
    pass_env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GLOB", help="Let these credentials of your shell through, as in 'AWS_*'. Repeatable."
        ),
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="A short name for the run.")] = None,
    push: Annotated[bool, typer.Option("--push", help="Let baro push and open a pull request.")] = False,
    timeout: Annotated[
        int | None,
        typer.Option(parser=milliseconds, metavar="TIME", help="Stop the run after this long, as in 45m."),
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="Stop the run at this reported cost.")
    ] = None,
    question_timeout: Annotated[
        int | None,
        typer.Option(parser=milliseconds, metavar="TIME", help="How long a question waits for you."),
    ] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Hand a goal to baro and watch it.

    It works in a private copy of the repository, so you can keep working in yours.

    Exits 0 if it completed, 1 on an error, 3 at the token ceiling, 4 if completed work could not land,
    and 130 if cancelled.

    Example: dsh-sidecar run "Add CSV export" --max-cost 10 --env OPENAI_API_KEY
    """
    if (goal is None) == (goal_file is None):
        raise typer.BadParameter("give either a GOAL or --goal-file.")
    request = StartRun(
        goal=read_text(goal_file) if goal_file is not None else goal or "",
        cwd=absolute(cwd),
        label=label,
        origin=Origin(background=detach),
        base=base,
        after=after,
        setup=setup,
        check=check,
        land=land,
        lane=lane,
        max_attempts=max_attempts,
        command=absolute(program) if program and "/" in program else program,
        args=args,
        env=variables(env),
        pass_env=pass_env or [],
        local_only=False if push else None,
        timeout_ms=timeout,
        max_cost_usd=max_cost,
        question_timeout_ms=question_timeout,
    )
    submit(RUN_START, request, detach=detach, as_json=as_json)
