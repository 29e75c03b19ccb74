from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_ANSWER, RUN_GET
from dsh_sidecar.protocol.runs import AnswerRun, RunRef
from dsh_sidecar.text import plain


def command(
    run_id: RunId,
    text: Annotated[str, typer.Argument(help="Your answer.")],
    question_id: Annotated[
        str | None, typer.Option("--question", metavar="ID", help="Refuse unless this question still waits.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer the question that a run is waiting on.

    Example: dsh-sidecar answer 3fa9 "Yes, support BigInt too"
    """
    question = call(RUN_GET, RunRef(run_id)).question
    # With none waiting, the empty id keeps the answer from one that is asked this instant.
    run = call(RUN_ANSWER, AnswerRun(run_id, text, question_id or (question.id if question else "")))
    if as_json:
        print_json(run)
    else:
        print(plain(f"Answered: {question.text if question else question_id}\nRun {run.run_id} goes on."))
