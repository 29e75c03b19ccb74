from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call


def command(
    run_id: RunId, text: Annotated[str, typer.Argument(help="Your answer.")], as_json: Json = False
) -> None:
    """Answer the question that a run is waiting on.

    Example: dsh-sidecar answer 3fa9 "Yes, support BigInt too"
    """
    run = call("run.answer", {"runId": run_id, "text": text})
    print_json(run) if as_json else print(f"Answered. Run {run['runId']} goes on.")
