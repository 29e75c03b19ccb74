"""Orchestrations, as `status`, `show` and `cancel` print them."""

from dsh_sidecar.cli.describe import dollars
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.client.connection import call
from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Orchestration, OrchestrationRef
from dsh_sidecar.protocol.rpc import Method
from dsh_sidecar.text import duration, plain

_SHORT_ID = 13


def orchestration_instead(
    error: SidecarError, method: Method[OrchestrationRef, Orchestration], route_id: str
) -> Orchestration:
    """For an id that named no run. Raises `error` if it names no orchestration either."""
    if error.code != "RUN_NOT_FOUND":
        raise error
    try:
        return call(method, OrchestrationRef(route_id))
    except SidecarError as other:
        raise (error if other.code == "SAGE_ROUTE_NOT_FOUND" else other) from None


def print_orchestrations(orchestrations: list[Orchestration]) -> None:
    print_table(
        ["ORCHESTRATION", "STATE", "STEPS", "TIME", "COST", "TASK"],
        list(map(_row, orchestrations)),
        optional=["COST", "TIME", "STEPS"],
    )


def print_orchestration(orchestration: Orchestration, *, as_json: bool) -> None:
    if as_json:
        print_json(orchestration)
        return
    print_orchestrations([orchestration])
    limits = f"budget {dollars(orchestration.budget)}, deadline {duration(orchestration.deadline_ms)}"
    print(plain(f"\nMode {orchestration.mode}, {limits}, replans {orchestration.replans}\n"))
    rows = [
        [
            step.name,
            step.agent_id,
            step.status,
            "-" if step.score is None else f"{step.score:.2f}",
            step.run_id or "-",
            step.error_code or (step.depends_on and f"after {', '.join(step.depends_on)}") or "",
        ]
        for step in orchestration.requirements
    ]
    print_table(["REQUIREMENT", "AGENT", "STATE", "SCORE", "RUN", "NOTE"], rows)
    if orchestration.diagnostic:
        print(plain(f"\n{orchestration.diagnostic}"))


def _row(orchestration: Orchestration) -> list[str]:
    states = [step.status for step in orchestration.requirements]
    return [
        orchestration.route_id[:_SHORT_ID],
        orchestration.status or orchestration.state,
        f"{states.count('completed')}/{len(states)}",
        duration((orchestration.finished_at or now_ms()) - orchestration.created_at),
        dollars(orchestration.cost),
        orchestration.title,
    ]
