"""SAGE's tools, from the daemon's side."""

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sage import MARKER, catalog, counts, lane, step, task
from tests.support.waiting import until

WEB = {"browser": True}
CONFIG = catalog(lane("one"))


def route(shim, work, **facts):
    return shim.call("route", {"task": work}, **facts)["value"]["routeId"]


def test_a_plan_that_was_not_run_can_be_run_later(attach):
    planned = attach(**CONFIG | {"autoOrchestrate": False}).call("orchestrate", {"task": task()})["value"]
    result = attach(**CONFIG).call("orchestrate", {"routeId": planned["routeId"]})["value"]
    assert (planned["status"], result["status"]) == ("planned", "completed")


def test_a_session_that_routes_calls_baro_and_reports_teaches_once(attach, runs):
    shim = attach(**CONFIG)
    stranger = [shim.session("b")]
    own, others = route(shim, task()), route(shim, task(), lineage=stranger)
    shim.call("delegate", {"prompt": "Add the helpers"})
    shim.call("report", {"routeId": own, "outcome": True})
    assert counts(runs) == {("one", "code"): 1}
    shim.call("report", {"routeId": others, "outcome": True}, lineage=stranger)
    assert counts(runs) == {("one", "code"): 2}


@pytest.mark.parametrize(
    "work", [task(), task(step("work", description="Tidy. " * 200 + MARKER), goal="Tidy")]
)
def test_whoever_approves_a_plan_by_its_id_is_shown_the_work_and_that_it_may_push(attach, work):
    shim = attach(**CONFIG, localOnly=False)
    shim.call("orchestrate", {"routeId": route(shim, work)}, audience=WEB)
    [question] = shim.received["dsh.approve"]
    assert all(text in question["reason"] for text in (MARKER, "work by one", "may push"))


@pytest.mark.parametrize(
    "work",
    [
        {"requirements": [{"name": "api"}]},
        {"requirements": [{"name": "api", "skill": None, "dependsOn": None}], "budget": None, "taskId": ""},
        {
            "requirements": [{"name": "api", "skill": "code"}],
            "requiredPermissions": ["write"],
            "handoffFriction": 0,
        },
    ],
)
def test_the_calls_that_a_model_would_make_succeed_with_the_default_agents(attach, work):
    shim = attach()
    outcome = {"success": 1, "requirementScores": {"api": 0.9}, "pairScores": []}
    route_id = shim.call("route", {"task": work, "bids": [], "state": None})["value"]["routeId"]
    assert shim.call("report", {"route_id": route_id, "outcome": outcome})["text"].startswith("Learned")


def test_an_orchestration_outlives_a_caller_that_leaves_and_its_result_is_announced(attach, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach(**CONFIG)
    request = shim.begin("orchestrate", {"task": task()}, callId="c")
    shim.send("dsh.leave", callId="c")
    assert "It goes on" in until(lambda: shim.received["dsh.early"])[0]["result"]["text"]
    baro.release("S1")
    assert shim.result(request)["settles"] is None
    shim.request("dsh.received", callId="c")
    [notice] = shim.notices()
    assert notice.startswith("Status: completed.")
