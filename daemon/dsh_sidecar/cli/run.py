from typing import Annotated

import typer

from dsh_sidecar.cli.options import Detach, Json, milliseconds, variables
from dsh_sidecar.cli.submitting import submit_goal
from dsh_sidecar.textfile import read_text


def command(
    goal: Annotated[str | None, typer.Argument(metavar="GOAL", help="What baro should build.")] = None,
    goal_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the goal from a file; - is stdin.")
    ] = None,
    cwd: Annotated[str, typer.Option(metavar="DIR", help="The repository to work in.")] = ".",
    program: Annotated[str | None, typer.Option("--command", metavar="PATH", help="The baro to run.")] = None,
    args: Annotated[
        list[str] | None,
        typer.Option("--arg", metavar="ARG", help="Pass this to baro, as in --arg=--quick. Repeatable."),
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUE]",
            help="Give baro a variable. For a credential, give only its name. Repeatable.",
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

    Exits 0 if it completed, 1 on an error, 3 at the token ceiling and 130 if cancelled.

    Example: dsh-sidecar run "Add CSV export" --max-cost 10 --env OPENAI_API_KEY
    """
    if (goal is None) == (goal_file is None):
        raise typer.BadParameter("give either a GOAL or --goal-file.")
    submit_goal(
        read_text(goal_file) if goal_file is not None else goal or "",
        cwd=cwd,
        program=program,
        detach=detach,
        as_json=as_json,
        args=args,
        env=variables(env or []),
        label=label,
        localOnly=not push,
        timeoutMs=timeout,
        maxCostUsd=max_cost,
        questionTimeoutMs=question_timeout,
    )
