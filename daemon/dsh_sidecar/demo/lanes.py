"""The third scene: SAGE chooses between two baro lanes, and learns from baro's verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from dsh_sidecar.client.connection import call, call_as_written
from dsh_sidecar.demo.stage import Stage
from dsh_sidecar.protocol.methods import RUN_GET
from dsh_sidecar.protocol.orchestration import SAGE_ORCHESTRATE, RequirementResult
from dsh_sidecar.protocol.routing import SAGE_STATS
from dsh_sidecar.protocol.runs import RunRef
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
        done = call_as_written(SAGE_ORCHESTRATE, params)
        yield goal, [_attempt(one) for one in (*done.failed_attempts, *done.requirement_results)]


def learned_skills() -> list[dict[str, Any]]:
    agents = call_as_written(SAGE_STATS, {"config": _CONFIG, "learner": _LEARNER}).agents
    return [{"lane": agent.agent_id, **asdict(skill)} for agent in agents for skill in agent.skills]


def _attempt(result: RequirementResult) -> Attempt:
    outcome = call(RUN_GET, RunRef(result.run_id or "")).outcome
    assert outcome
    return Attempt(result.agent_id, outcome.classification, result.status == "completed")
