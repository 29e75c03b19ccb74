from typing import Annotated, Any

import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.cli.sage import amounts
from dsh_sidecar.cli.sage.inputs import ConfigFile, Learner, read_object
from dsh_sidecar.client.connection import call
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
    routed = call("sage.route", params)
    if as_json:
        print_json(routed)
    else:
        _print_decision(routed["decision"])
        print(f"\nWhen it is done: dsh-sidecar sage report {routed['routeId']} success")


def _print_decision(decision: dict[str, Any]) -> None:
    print(plain(f"{decision['mode']}: {', '.join(decision['agents'])}"))
    print(
        f"{decision['successProbability']:.0%} likely to succeed, for {amounts.cost(decision['cost'])} "
        f"in {amounts.time(decision['latencyMs'])} (utility {decision['utility']:.3f})\n"
    )
    steps = [
        [
            step["requirement"],
            step["agentId"],
            amounts.time(step["startMs"]),
            amounts.time(step["finishMs"]),
            f"{step['quality']:.2f}",
        ]
        for step in decision["schedule"]
    ]
    print_table(["REQUIREMENT", "AGENT", "START", "FINISH", "QUALITY"], steps)
    if decision["alternatives"]:
        print()
        print_table(
            ["RUNNER-UP", "UTILITY", "SUCCESS", "COST", "TIME", "AGENTS"],
            [*map(_row, decision["alternatives"])],
        )
    if notes := _notes(decision):
        print(plain("\n" + "\n".join(notes)))


def _row(plan: dict[str, Any]) -> list[str]:
    return [
        plan["mode"],
        f"{plan['utility']:.3f}",
        f"{plan['successProbability']:.0%}",
        amounts.cost(plan["cost"]),
        amounts.time(plan["latencyMs"]),
        ", ".join(plan["agents"]),
    ]


def _notes(decision: dict[str, Any]) -> list[str]:
    excluded = decision["excluded"]
    notes = [
        f"Below the minimum: {each['agentId']} is expected to score {each['expected']:.2f} on "
        f"{each['requirement']}, which asks for {each['minimum']:.2f}."
        for each in decision["unmetMinimums"]
    ]
    notes += [f"Left out: {each['agentId']} {each['detail']}." for each in excluded[:_MOST_EXCLUSIONS]]
    if len(excluded) > _MOST_EXCLUSIONS:
        notes.append(f"{len(excluded) - _MOST_EXCLUSIONS} more were left out; --json lists them.")
    return notes
