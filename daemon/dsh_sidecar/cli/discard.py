from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, RunIds
from dsh_sidecar.cli.several import for_each, print_review
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_DISCARD
from dsh_sidecar.protocol.runs import DiscardRun


def command(
    run_ids: RunIds,
    wrong: Annotated[
        bool, typer.Option("--wrong", help="The work was bad although it passed: count it against the lane.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Turn down finished runs' work.

    The branch goes. The commits are kept for as long as the run is.

    Example: dsh-sidecar discard d04e --wrong
    """

    def discard(run_id: str) -> None:
        print_review(call(RUN_DISCARD, DiscardRun(run_id, wrong)), as_json=as_json)

    for_each(run_ids, discard, as_json=as_json)
