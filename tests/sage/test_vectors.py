"""Cases computed by the original router: each is accepted or refused as it was there."""

import json

import msgspec

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import RouteInput, SageConfig, TaskOutcome
from dsh_sidecar.sage.evidence import Evidence, ListPrice, PlanRecord, Quote, StepRecord
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.router import Router
from dsh_sidecar.sage.snapshot import BetaSnapshot
from tests.sage.building import assert_keeps_the_limits, decode
from tests.support.shared import shared

ACCEPTED = None
# Our answer, by case and step.
DIFFERENCES = {
    # No agent fits alone, but a team does by working in parallel.
    ("tight-03", 0): ACCEPTED,
    ("tight-07", 0): ACCEPTED,
    ("tight-15", 0): ACCEPTED,
    ("infeasible-deadline", 0): ACCEPTED,
    # No agent declares a required skill.
    ("edge-undeclared-requirement", 0): "SAGE_ROUTE_INVALID_INPUT",
    ("edge-zero-minimum", 0): "SAGE_ROUTE_INVALID_INPUT",
    # Measured costs many times the quote are believed.
    ("learn-18", 6): "SAGE_ROUTE_NO_ELIGIBLE_AGENT",
    ("learn-overrun-ends-eligibility", 2): "SAGE_ROUTE_NO_ELIGIBLE_AGENT",
    ("learn-overrun-ends-eligibility", 4): "SAGE_ROUTE_NO_ELIGIBLE_AGENT",
}


def cases():
    return [json.loads(line) for line in shared("sage/vectors.jsonl").read_text().splitlines()]


def their_plan(config, route_step):
    """An outcome speaks of the plan that the original chose, which need not be ours."""
    agents = {agent.agent_id: agent for agent in config.agents}
    decision = route_step["expect"]["decision"]
    weights = {each["name"]: each.get("weight", 1) for each in route_step["input"]["task"]["requirements"]}
    steps = [
        StepRecord(
            name, name, owner, agents[owner].skills.get(name, 0.0), weights[name] / sum(weights.values())
        )
        for name, owner in decision["assignments"].items()
    ]
    cards = {member: ListPrice.of(agents[member]) for member in decision["agents"]}
    quotes = {member: Quote(card.cost, card.latency_ms, card) for member, card in cards.items()}
    return PlanRecord(decision["mode"], steps, quotes)


def answers(case):
    config, learner = decode(case["config"], SageConfig, "config"), Learner()
    for step in case["steps"]:
        try:
            if step["op"] == "route":
                request = decode(step["input"], RouteInput)
                assert_keeps_the_limits(config, request, Router(config).route(request, learner).decision)
            else:
                given = step["outcome"]
                outcome = decode(
                    given if isinstance(given, dict) else {"success": given}, TaskOutcome, "outcome"
                )
                learner.learn(Evidence(their_plan(config, case["steps"][step["routeStep"]]), outcome))
        except SidecarError as error:
            yield error.code
        else:
            yield ACCEPTED


def test_every_case_is_answered_as_the_original_answers_it_apart_from_the_listed_differences():
    differences = {
        (case["name"], position): ours
        for case in cases()
        for position, (step, ours) in enumerate(zip(case["steps"], answers(case), strict=True))
        if ours != step["expect"].get("error")
    }
    assert differences == DIFFERENCES


def test_every_final_snapshot_is_absorbed_with_all_its_observations():
    snapshots = [case["finalLearning"] for case in cases() if "finalLearning" in case]
    assert snapshots
    for snapshot in snapshots:
        learner = Learner()
        learner.absorb(msgspec.convert(snapshot, BetaSnapshot))
        ours = sum(skill.outcomes for agent in learner.statistics() for skill in agent.skills)
        theirs = sum(each["alpha"] + each["beta"] - 4 for each in snapshot["skillReliability"].values())
        assert abs(ours - theirs) < 1e-6
