"""Orchestrations, as `status`, `show` and `cancel` print them."""

import time
from typing import Any

from dsh_sidecar.cli.describe import dollars
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import duration, plain

_SHORT_ID = 13


def orchestration_instead(error: SidecarError, method: str, route_id: str) -> Any:
    """For an id that named no run. Raises `error` if it names no orchestration either."""
    if error.code != "RUN_NOT_FOUND":
        raise error
    try:
        return call(method, {"routeId": route_id})
    except SidecarError as other:
        raise (error if other.code == "SAGE_ROUTE_NOT_FOUND" else other) from None


def print_orchestrations(orchestrations: list[dict[str, Any]]) -> None:
    print_table(
        ["ORCHESTRATION", "STATE", "STEPS", "TIME", "COST", "TASK"],
        list(map(_row, orchestrations)),
        optional=["COST", "TIME", "STEPS"],
    )


def print_orchestration(orchestration: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print_json(orchestration)
        return
    print_orchestrations([orchestration])
    limits = f"budget {dollars(orchestration['budget'])}, deadline {duration(orchestration['deadlineMs'])}"
    print(plain(f"\nMode {orchestration['mode']}, {limits}, replans {orchestration['replans']}\n"))
    rows = [
        [
            step["name"],
            step["agentId"],
            step["status"],
            "-" if step["score"] is None else f"{step['score']:.2f}",
            step["runId"] or "-",
            step["errorCode"] or (step["dependsOn"] and f"after {', '.join(step['dependsOn'])}") or "",
        ]
        for step in orchestration["requirements"]
    ]
    print_table(["REQUIREMENT", "AGENT", "STATE", "SCORE", "RUN", "NOTE"], rows)


def _row(orchestration: dict[str, Any]) -> list[str]:
    states = [step["status"] for step in orchestration["requirements"]]
    return [
        orchestration["routeId"][:_SHORT_ID],
        orchestration["status"] or orchestration["state"],
        f"{states.count('completed')}/{len(states)}",
        duration((orchestration["finishedAt"] or time.time() * 1000) - orchestration["createdAt"]),
        dollars(orchestration["cost"]),
        orchestration["taskId"],
    ]
