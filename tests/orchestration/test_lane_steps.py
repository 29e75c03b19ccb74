"""Orchestrating baro lanes over a bare socket, with no dsh."""

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sage import agent, catalog, counts, files_holding, lane, refusal, statuses, step, task
from tests.support.waiting import until

CODEX = lane("codex", {"code": 0.95}, args=["--llm", "codex"])
CLAUDE = lane("claude", {"code": 0.7}, args=["--llm", "claude"])
TWO_STEPS = task(step("first"), step("second", after=["first"]))


def test_a_failed_lane_is_replaced_and_each_run_teaches_once(client, baro, for_baro):
    baro.script(Scenario(), when={"--llm codex": Scenario(ending="stories_failed")})
    result = client.call(
        "sage.orchestrate", task=TWO_STEPS, config=catalog(CODEX, CLAUDE), learner="own", **for_baro
    )
    assert statuses(result) == {"first": ("claude", "completed"), "second": ("claude", "completed")}
    assert [each["errorCode"] for each in result["failedAttempts"]] == ["STORIES_FAILED"]
    assert result["outcome"]["actualCost"] == pytest.approx(0.12)
    assert [each.get("verified") for each in result["requirementResults"]] == [True, True]
    assert client.call("sage.report", routeId=result["routeId"], outcome=False)["repeated"]
    assert counts(client, learner="own") == {("codex", "code"): 1, ("claude", "code"): 2}
    assert counts(client) == {}


def test_a_lane_that_is_the_incumbent_is_run(client, for_baro):
    config = {"agents": [CODEX], "incumbentId": "codex", "autoOrchestrate": True}
    assert client.call("sage.orchestrate", task=task(), config=config, **for_baro)["status"] == "completed"


def test_a_better_child_is_passed_over_when_nobody_can_start_it(client, for_baro):
    config = catalog(agent("child", {"code": 1.0}), CLAUDE)
    result = client.call("sage.orchestrate", task=task(), config=config, **for_baro)
    assert statuses(result) == {"work": ("claude", "completed")}


def test_what_only_the_caller_can_finish_goes_back_to_it(client, baro, for_baro):
    baro.script(Scenario(ending="stories_failed"))
    config = {"agents": [agent("self", {"code": 0.4}), CODEX], "autoOrchestrate": True}
    result = client.call("sage.orchestrate", task=task(), config=config, **for_baro)
    assert (result["status"], result["nextDecision"]["mode"]) == ("replanned", "self")
    assert result["continuation"] == {"mode": "self", "agentId": "self"}


def test_a_plan_that_cannot_run_is_refused_before_anything_starts(client, baro, for_baro):
    for changes, code in [
        ({"cwd": None}, "CWD_INVALID"),
        ({"command": "no-such-baro"}, "COMMAND_NOT_FOUND"),
        ({"config": catalog(agent("child", {"code": 0.9}))}, "SAGE_ORCHESTRATION_UNAVAILABLE"),
        ({"routeId": "both"}, "SAGE_ROUTE_INVALID_INPUT"),
    ]:
        params = {"task": task(), "config": catalog(CODEX)} | for_baro | changes
        assert refusal(client, "sage.orchestrate", **params).code == code
    assert (baro.runs(), client.call("sage.list")["orchestrations"]) == ([], [])


def test_a_lanes_flag_replaces_the_configured_one_and_leaves_the_others(sidecar, client, baro, for_baro):
    sidecar.configure(args=["--llm", "codex", "--quick"])
    assert (
        client.call("sage.orchestrate", task=task(), config=catalog(CLAUDE), **for_baro)["status"]
        == "completed"
    )
    [record] = baro.runs()
    assert (record.argv.count("--llm"), "codex" in record.argv) == (1, False)
    assert {"claude", "--quick"} <= set(record.argv)


def test_the_default_agent_works_in_the_lane_that_the_settings_name(sidecar, client, baro, for_baro):
    sidecar.configure(lane="b", lanes={"a": {"args": ["--llm", "codex"]}, "b": {"args": ["--llm", "claude"]}})
    params = {
        "task": task(),
        "state": {"failedAgents": ["self", "subagent"]},
        "config": {"autoOrchestrate": True},
    }
    [done] = client.call("sage.orchestrate", **params, **for_baro)["requirementResults"]
    assert client.call("run.get", runId=done["runId"])["lane"] == "b"


def test_untested_work_is_completed_but_not_verified(client, baro, for_baro):
    baro.script(Scenario(ending="untested"))
    [done] = client.call("sage.orchestrate", task=task(), config=catalog(CODEX), **for_baro)[
        "requirementResults"
    ]
    assert (done["status"], "verified" in done, "UNTESTED" in done["summary"]) == ("completed", False, True)


def test_a_token_in_a_childs_result_is_neither_stored_nor_passed_on(sidecar, orchestrate, baro, for_baro):
    token = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4"
    steps = [step("look", "docs"), step("work", after=["look"])]
    shim = orchestrate(task=task(*steps), config=catalog(agent("writer", {"docs": 0.9}), CODEX), **for_baro)
    shim.complete(shim.child(), f"I found {token} in the settings.")
    result = shim.ended()
    assert (result["status"], token in str(result)) == ("completed", False)
    assert "in the settings" in baro.runs()[0].goal
    assert files_holding(sidecar.state, token) == []


def test_a_lane_that_reports_no_cost_is_charged_for_its_tokens(client, baro, for_baro):
    baro.script(Scenario(cost_usd=None))
    config = catalog(CODEX | {"tokenPrices": {"input": 2, "output": 8}})
    [done] = client.call("sage.orchestrate", task=task(), config=config, **for_baro)["requirementResults"]
    usage = client.call("run.get", runId=done["runId"])["usage"]
    assert done["cost"] == pytest.approx((2 * usage["inputTokens"] + 8 * usage["outputTokens"]) / 1e6)


def test_a_run_that_the_user_stops_is_not_given_to_another_lane(sidecar, client, baro, for_baro):
    baro.script(Scenario(hold=["S1"]))
    call = client.send("sage.orchestrate", task=TWO_STEPS, config=catalog(CODEX, CLAUDE), **for_baro)
    until(lambda: baro.reached("S1"))
    user = sidecar.connect()
    user.call("run.cancel", runId=user.call("run.list")["runs"][0]["runId"])
    assert (client.result(call)["status"], len(baro.runs())) == ("aborted", 1)


def test_long_results_are_cut_to_fit_baros_goal(orchestrate, baro, for_baro):
    steps = [step("long", "docs"), step("short", "docs"), step("work", after=["long", "short"])]
    shim = orchestrate(task=task(*steps), config=catalog(agent("writer", {"docs": 0.9}), CODEX), **for_baro)
    for _ in range(2):
        child = shim.child()
        shim.complete(child, "é" * 50_000 if child["label"].endswith("long") else "The short one is whole.")
    assert shim.ended()["status"] == "completed"
    goal = baro.runs()[0].goal
    assert 7900 < len(goal.encode()) <= 8000
    assert all(text in goal for text in ("Do the work.", "The short one is whole."))
