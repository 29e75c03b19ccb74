from typing import Annotated

import typer

from dsh_sidecar.cli.options import Detach, Env, InLane, Json, RunId
from dsh_sidecar.cli.submitting import submit, variables_again
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_GET, RUN_REVISE
from dsh_sidecar.protocol.runs import Origin, ReviseRun, RunRef


def command(
    run_id: RunId,
    text: Annotated[str, typer.Argument(help="What should change.")],
    lane: InLane = None,
    env: Env = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Ask for changes to a finished run's work.

    A new run starts on top of that work, and takes the old one's place in review.

    Example: dsh-sidecar revise 77b1 "Quote the commas too"
    """
    run = call(RUN_GET, RunRef(run_id))
    origin = Origin(background=True) if detach else None
    request = ReviseRun(run.run_id, text=text, env=variables_again(run, env), lane=lane, origin=origin)
    submit(RUN_REVISE, request, detach=detach, as_json=as_json)
