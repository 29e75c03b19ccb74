import sys
from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, RunIds
from dsh_sidecar.cli.output import print_aside
from dsh_sidecar.cli.several import for_each, print_review
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_LAND
from dsh_sidecar.protocol.runs import LandRun


def command(
    run_ids: RunIds,
    into: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="Land here, not on the branch that it started from.")
    ] = None,
    squash: Annotated[bool, typer.Option("--squash", help="Make one commit of each run's work.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Land a run that did not complete.")] = False,
    as_json: Json = False,
) -> None:
    """Bring finished runs' work into your branch.

    If the branch has moved, the merge is checked first. Each run lands on top of the last. One that is
    refused changes nothing, the rest still land, and the command exits 1.

    Example: dsh-sidecar land 3fa9 91c2
    """

    def land(run_id: str) -> None:
        if sys.stderr.isatty():
            print_aside(f"Landing {run_id}…")  # Its check can take minutes.
        print_review(call(RUN_LAND, LandRun(run_id, into, squash, force)), as_json=as_json)

    for_each(run_ids, land, as_json=as_json)
