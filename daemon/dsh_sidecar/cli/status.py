from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.overview import RECENT, print_overview
from dsh_sidecar.cli.submitting import absolute


def command(
    finished: Annotated[int, typer.Option(min=0, max=1000, help="How many finished runs to list.")] = RECENT,
    cwd: Annotated[
        str | None, typer.Option(metavar="DIR", help="List only the runs in this directory.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the live runs and the newest finished ones.

    Example: dsh-sidecar status --finished 50 --cwd .
    """
    print_overview(as_json=as_json, finished=finished, cwd=cwd and absolute(cwd))
