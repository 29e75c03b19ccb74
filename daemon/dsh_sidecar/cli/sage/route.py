from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.cli.sage import amounts
from dsh_sidecar.cli.sage.inputs import ConfigFile, Learner, read_object
from dsh_sidecar.client.connection import call_as_written
from dsh_sidecar.protocol.routing import SAGE_ROUTE
from dsh_sidecar.protocol.sage import Alternative, Decision
from dsh_sidecar.text import plain

_MOST_EXCLUSIONS = 10


def command(
    file: Annotated[
        str, typer.Argument(help="A JSON task, or {task, config, bids, state}. - is standard input.")
    ],
    config: ConfigFile = None,
    learner: Learner = "default",
    as_json: Json = False,
) -> None:
    """Decide who should do a task. Nothing is started.

    With no config, the agents are you (self), an ordinary subagent and baro.

    Example: dsh-sidecar sage route task.json
    """
    given = read_object(file)
    params = {"learner": learner} | (given if "task" in given else {"task": given})
    if config:
        params["config"] = read_object(config)
    routed = call_as_written(SAGE_ROUTE, params)
    if as_json:
        print_json(routed)
    else:
        _print_decision(routed.decision)
        print(f"\nWhen it is done: dsh-sidecar sage report {routed.route_id} success")


def _print_decision(decision: Decision) -> None:
    print(plain(decision.explanation))
    print(
        f"{decision.success_probability:.0%} likely to succeed, for {amounts.cost(decision.cost)} "
        f"in {amounts.time(decision.latency_ms)}\n"
    )
    steps = [
        [
            step.requirement,
            step.agent_id,
            amounts.time(step.start_ms),
            amounts.time(step.finish_ms),
            f"{step.quality:.2f}",
        ]
        for step in decision.schedule
    ]
    print_table(["REQUIREMENT", "AGENT", "START", "FINISH", "QUALITY"], steps)
    if decision.alternatives:
        print()
        print_table(
            ["RUNNER-UP", "UTILITY", "SUCCESS", "COST", "TIME", "AGENTS"],
            [*map(_row, decision.alternatives)],
        )
    if notes := _notes(decision):
        print(plain("\n" + "\n".join(notes)))


def _row(plan: Alternative) -> list[str]:
    return [
        plan.mode,
        f"{plan.utility:.3f}",
        f"{plan.success_probability:.0%}",
        amounts.cost(plan.cost),
        amounts.time(plan.latency_ms),
        ", ".join(plan.agents),
    ]


def _notes(decision: Decision) -> list[str]:
    excluded = decision.excluded
    notes = [
        f"Below the minimum: {each.agent_id} is expected to score {each.expected:.2f} on "
        f"{each.requirement}, which asks for {each.minimum:.2f}."
        for each in decision.unmet_minimums
    ]
    notes += [f"Left out: {each.agent_id} {each.detail}." for each in excluded[:_MOST_EXCLUSIONS]]
    if len(excluded) > _MOST_EXCLUSIONS:
        notes.append(f"{len(excluded) - _MOST_EXCLUSIONS} more were left out; --json lists them.")
    return notes
