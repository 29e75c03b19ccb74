from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_SEND
from dsh_sidecar.protocol.runs import SendToStory


def command(
    run_id: RunId,
    story: Annotated[str, typer.Argument(help="The id of a running story.")],
    text: Annotated[str, typer.Argument(help="What to tell its agent.")],
    as_json: Json = False,
) -> None:
    """Send a message to a running story's agent.

    Example: dsh-sidecar send 3fa9 S2 "Reuse the parser in src/csv.py"
    """
    run = call(RUN_SEND, SendToStory(run_id, story, text))
    print_json(run) if as_json else print(f"Sent to {story}.")
