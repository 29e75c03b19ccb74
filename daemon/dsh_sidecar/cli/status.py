from typing import Annotated

import msgspec
import typer

from dsh_sidecar.cli.options import Json, Repository, Since, Until, absolute
from dsh_sidecar.cli.overview import MOST_RUNS, print_overview
from dsh_sidecar.protocol.review import Review
from dsh_sidecar.protocol.runs import ListRuns


def command(
    since: Since = None,
    until: Until = None,
    grep: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only runs with this in the goal or label, in any case."),
    ] = None,
    repository: Repository = None,
    cwd: Annotated[
        str | None, typer.Option(metavar="DIR", help="Only runs started in this directory or below it.")
    ] = None,
    review: Annotated[Review | None, typer.Option(help="Only runs whose work had this fate.")] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only failures that nobody has dealt with.")
    ] = False,
    finished: Annotated[
        int | None,
        typer.Option(min=0, max=MOST_RUNS, metavar="N", help="List only the N newest finished runs."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Report what needs you, what runs and what awaits review.

    Example: dsh-sidecar status --since 12h --repo .
    """
    filters = ListRuns(
        since=since,
        until=until,
        text=grep or None,
        repository=repository and absolute(repository),
        cwd=cwd and absolute(cwd),
        review=review,
        failed=failed,
    )
    print_overview(msgspec.to_builtins(filters), as_json=as_json, finished=finished)
