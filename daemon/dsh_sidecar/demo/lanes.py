"""The third scene: SAGE chooses between two baro lanes, and learns from baro's verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dsh_sidecar.client.connection import call
from dsh_sidecar.demo.stage import Stage
from dsh_sidecar.testing.baro import Scenario, Story

_TASKS = ("Add powers", "Add square roots", "Add percentages", "Add rounding")
_LEARNER = "demo"


def _lane(name: str, claimed_skill: float, cost: float) -> dict[str, Any]:
    return {
        "agentId": name,
        "skills": {"code": claimed_skill},
        "cost": cost,
        "latencyMs": 60_000,
        "subagentProvider": "baro",
        "args": ["--model", name],
    }


_CONFIG = {
    "agents": [_lane("cheap", 0.9, 0.015), _lane("careful", 0.8, 0.02)],
    "incumbentId": "cheap",
    "autoOrchestrate": True,
}


@dataclass(frozen=True)
class Attempt:
    lane: str
    verdict: str
    is_completed: bool


def route_tasks(stage: Stage) -> Iterator[tuple[str, list[Attempt]]]:
    """Yields each task once it is done, with the lanes that SAGE gave it to."""
    for goal in _TASKS:
        stories = [Story("S1", goal)]
        failing = Scenario(stories=stories, ending="verification_failed")
        stage.baro.script(Scenario(stories=stories), when={"--model cheap": failing})
        task = {"goal": goal, "requirements": [{"name": "code", "description": goal}]}
        params = {"config": _CONFIG, "learner": _LEARNER, "task": task, **stage.run_params()}
        done = call("sage.orchestrate", params)
        yield goal, [_attempt(one) for one in (*done.get("failedAttempts", []), *done["requirementResults"])]


def learned_skills() -> list[dict[str, Any]]:
    agents = call("sage.stats", {"config": _CONFIG, "learner": _LEARNER})["agents"]
    return [{"lane": agent["agentId"], **skill} for agent in agents for skill in agent["skills"]]


def _attempt(result: dict[str, Any]) -> Attempt:
    verdict = call("run.get", {"runId": result["runId"]})["outcome"]["classification"]
    return Attempt(result["agentId"], verdict, result["status"] == "completed")
