from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, milliseconds
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import SAGE_REPORT, ReportOutcome
from dsh_sidecar.protocol.sage import TaskOutcome

_WORDS = {"success": True, "true": True, "failure": False, "false": False}


def command(
    route_id: Annotated[str, typer.Argument(metavar="ROUTE", help="The id that routing gave.")],
    result: Annotated[str, typer.Argument(help="success, failure, or a quality from 0 to 1.")],
    score: Annotated[
        list[str] | None,
        typer.Option(metavar="REQUIREMENT=0..1", help="One requirement's quality. Repeatable."),
    ] = None,
    cost: Annotated[float | None, typer.Option(metavar="AMOUNT", help="What it cost.")] = None,
    time: Annotated[
        int | None, typer.Option("--time", parser=milliseconds, metavar="TIME", help="How long it took.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Tell the learner how a routed task went. A route counts once.

    Example: dsh-sidecar sage report ROUTE success --score api=0.9 --cost 1.20 --time 14m
    """
    scores = [entry.rpartition("=") for entry in score or []]
    if not all(name for name, _, _ in scores):
        raise SidecarError(
            "SAGE_ROUTE_OUTCOME_INVALID", "--score needs a requirement and its quality: api=0.8."
        )
    outcome = TaskOutcome(
        success=_score(result),
        requirement_scores={name: float(_score(value)) for name, _, value in scores},
        actual_cost=cost,
        actual_latency_ms=time,
    )
    reported = call(SAGE_REPORT, ReportOutcome(route_id, outcome))
    if as_json:
        print_json(reported)
    elif reported.repeated:
        print(f"This route has been learned from already, at revision {reported.revision}. Nothing changed.")
    else:
        verb = "Corrected the children's own scores" if reported.corrected else "Learned"
        print(f"{verb}. The learner is at revision {reported.revision}.")


def _score(text: str) -> bool | float:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return float(text)
    except ValueError:
        raise SidecarError(
            "SAGE_ROUTE_OUTCOME_INVALID",
            f"{text!r} is no score. Give success, failure, or a number such as 0.8.",
        ) from None
