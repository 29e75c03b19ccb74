from itertools import pairwise

import pytest

from dsh_sidecar.protocol.sage import MAX_REQUIREMENTS, SageConfig
from dsh_sidecar.sage.learner import Learner
from tests.sage.building import agent, config, decide, refusal, route, step, teach

HOST = agent("host", code=0.9, docs=0.3)
WRITER = agent("writer", code=0.3, docs=0.9)
PAIR = config(HOST, WRITER)


@pytest.mark.parametrize(
    ("names", "mode", "agents"),
    [
        (["code"], "self", ["host"]),
        (["docs"], "handoff", ["writer"]),
        (["code", "docs"], "collaborate", ["host", "writer"]),
    ],
)
def test_the_mode_follows_who_is_good_at_the_steps(names, mode, agents):
    decision = decide(PAIR, *map(step, names))
    assert (decision.mode, decision.agents) == (mode, agents)


@pytest.mark.parametrize(
    ("skill", "owner"),
    [
        ("general", "self"),
        ("writing", "self"),
        ("review", "subagent"),
        ("research", "subagent"),
        ("code", "baro"),
    ],
)
def test_the_default_catalog_sends_each_kind_of_work_where_it_belongs(skill, owner):
    assert decide(SageConfig(), step(skill)).assignments == {skill: owner}


def test_two_steps_may_need_the_same_skill():
    decision = decide(PAIR, step("api", skill="code"), step("cli", skill="code"), step("docs", "api", "cli"))
    assert decision.assignments == {"api": "host", "cli": "host", "docs": "writer"}
    assert decision.topology == [("host", "writer")]


def test_clones_with_nothing_to_do_are_not_hired():
    clones = config(*(agent(name, cost=0, code=0.5) for name in ("host", "b", "c")))
    assert decide(clones, step("code")).agents == ["host"]


@pytest.mark.parametrize(("agents", "steps"), [(2, 2), (4, 20), (40, 12)])
def test_a_team_is_found_that_fits_only_by_working_in_parallel(agents, steps):
    equals = config(*(agent(f"a{number}", code=0.8) for number in range(agents)))
    size = min(agents, 4)
    deadline = 1000 / size * (1 + 0.06 * (size - 1)) * 1.11
    decision = decide(equals, *(step(f"s{n}", skill="code") for n in range(steps)), deadlineMs=deadline)
    assert len(decision.agents) == size


def test_parallel_work_is_not_all_given_to_the_strongest_member():
    close = config(agent("host", cost=0, code=0.81), agent("peer", cost=0, code=0.8))
    decision = decide(close, step("a", skill="code"), step("b", skill="code"), deadlineMs=1200)
    assert set(decision.assignments.values()) == {"host", "peer"}


def test_the_last_tenth_of_a_task_is_priced_as_a_tenth():
    steps = step("docs", weight=9), step("code", "docs")
    decision = decide(PAIR, *steps, state={"completedRequirements": ["docs"]}, budget=0.2)
    assert (decision.cost, decision.latency_ms) == pytest.approx((0.1, 100))


def test_progress_that_cannot_be_handed_over_keeps_the_task_where_it_is():
    near = config(agent("host", code=0.8), agent("peer", code=0.85), maxCollaborators=0)
    assert decide(near, step("code")).mode == "handoff"
    assert decide(near, step("code"), progress=0.9, contextTransferability=0.1).mode == "self"


def test_a_running_plan_is_kept_until_failures_make_switching_cheap():
    near = config(agent("host", code=0.83), agent("peer", code=0.8))
    state = {"activeAgents": ["peer"], "activeMode": "handoff", "progress": 0.8}
    kept = decide(near, step("code"), state=state)
    changed = decide(near, step("code"), state={**state, "failureCount": 5})
    assert (kept.agents, kept.switch_recommended, kept.diagnostics["switch_loss"]) == (["peer"], False, 0)
    assert (changed.agents, changed.switch_recommended) == (["host"], True)


def test_a_bid_replaces_the_card_and_a_stray_bid_is_ignored():
    bid = {"agentId": "writer", "quotedCost": 0.25, "promisedLatencyMs": 50}
    strays = [{**bid, "taskId": "other", "quotedCost": 9}, {**bid, "agentId": "ghost"}]
    decision = decide(PAIR, step("docs"), bids=[bid, *strays])
    assert (decision.cost, decision.latency_ms) == pytest.approx((0.25, 50))
    assert "ignored the bids of unknown agents: 'ghost'" in decision.explanation


def test_the_weights_set_what_quality_may_cost():
    agents = agent("host", code=0.7), agent("dear", cost=5, code=0.9)
    assert decide(config(*agents), step("code")).agents == ["dear"]
    assert decide(config(*agents, weights={"cost": 1}), step("code")).agents == ["host"]


def test_a_decision_names_its_runners_up_its_exclusions_and_its_unmet_minimums():
    allowed = {"permissions": ["repo"]}
    settings = config(
        agent("host", extra=allowed, code=0.6),
        agent("second", extra=allowed, code=0.5),
        agent("stranger", code=1.0),
        agent("away", extra={**allowed, "availability": 0}, code=1.0),
        agent("burnt", extra=allowed, code=1.0),
        agent("dear", cost=50, extra=allowed, code=1.0),
        agent("slow", latency=1e9, extra=allowed, code=1.0),
    )
    decision = decide(
        settings, step("code", minimum=0.8), requiredPermissions=["repo"], state={"failedAgents": ["burnt"]}
    )
    assert {each.agent_id: each.reason for each in decision.excluded} == {
        "stranger": "permission",
        "away": "unavailable",
        "burnt": "failed",
        "dear": "budget",
        "slow": "deadline",
    }
    assert [each.agents for each in decision.alternatives] == [["second"], ["host", "second"]]
    [unmet] = decision.unmet_minimums
    assert (unmet.requirement, unmet.minimum, unmet.expected) == ("code", 0.8, pytest.approx(0.6))
    assert "expected below the minimum: code" in decision.explanation


def test_when_no_plan_fits_the_error_gives_each_reason_and_the_nearest_plan():
    settings = config(agent("host", cost=3, code=0.8), agent("slow", cost=0.1, latency=9000, code=0.9))
    error = refusal(decide, settings, step("code"), budget=2, deadlineMs=2000)
    assert error.code == "SAGE_ROUTE_NO_ELIGIBLE_AGENT"
    assert [(each["agentId"], each["reason"]) for each in error.data["excluded"]] == [
        ("host", "budget"),
        ("slow", "deadline"),
    ]
    assert error.data["nearest"]["agents"] == ["host"]
    assert "The nearest plan costs 3 and takes 1000 ms" in error.message


def test_no_plan_is_offered_as_nearest_that_breaks_a_permission():
    error = refusal(decide, PAIR, step("code"), requiredPermissions=["prod"])
    assert error.data["nearest"] is None
    assert "host lacks the permission prod" in error.message


def test_exploration_tries_a_close_newcomer_and_says_so():
    agents, learner = (agent("host", code=0.8), agent("new", code=0.75)), Learner()
    teach(learner, config(*agents).agents[0], 0.8, times=30)
    trial = decide(config(*agents), step("code"), learner=learner)
    assert trial.agents == ["new"]
    assert "tried" in trial.explanation
    assert decide(config(*agents, exploration=False), step("code"), learner=learner).agents == ["host"]


def test_exploration_never_tries_an_agent_in_a_skill_that_it_does_not_declare():
    settings, learner = config(agent("host", code=0.3), agent("writer", docs=0.9)), Learner()
    teach(learner, settings.agents[0], 0.1, times=30)
    assert decide(settings, step("code"), learner=learner).agents == ["host"]


def test_a_chain_of_the_most_requirements_is_routed():
    names = [f"s{number}" for number in range(MAX_REQUIREMENTS)]
    chain = [step(name, before, skill="code") for before, name in pairwise(names)]
    decision = decide(PAIR, *reversed(chain), step(names[0], skill="code"))
    assert [each.requirement for each in decision.schedule] == names


def test_routing_changes_no_learning_and_repeats_itself():
    learner = Learner()
    teach(learner, PAIR.agents[0], True, times=3)
    before = learner.state()
    first, second = (route(PAIR, step("code"), step("docs"), learner=learner) for _ in range(2))
    assert (first, learner.state()) == (second, before)


def test_the_record_of_a_decision_holds_no_text():
    plan = route(PAIR, step("code", description="MARKER"), goal="MARKER").plan
    assert "MARKER" not in repr(plan)


def test_a_requirement_that_names_no_skill_is_general_work_and_the_explanation_says_so():
    decision, plan = route(SageConfig(), step("api"), step("review"), step("ui", skill="code"))
    assert {each.requirement: each.skill for each in plan.steps} == {
        "api": "general",
        "review": "review",
        "ui": "code",
    }
    assert decision.explanation.endswith("taken as general work, for want of a `skill`: api")
    assert "the skill 'api'" in refusal(route, SageConfig(), step("work", skill="api")).message


def test_the_default_agents_hold_every_permission_and_a_declared_one_only_its_own():
    assert decide(SageConfig(), step("code"), requiredPermissions=["write", "network"]).excluded == []
    settings = config(agent("host", code=0.9), agent("any", extra={"permissions": ["*"]}, code=0.5))
    assert decide(settings, step("code"), requiredPermissions=["write"]).agents == ["any"]
