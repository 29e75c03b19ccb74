"""SAGE's tools, from the daemon's side."""

import pytest

from tests.support.sage import MARKER, catalog, counts, lane, step, task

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


@pytest.mark.parametrize("work", [task(), task(step("work", description=MARKER), goal="")])
def test_whoever_approves_a_plan_by_its_id_is_shown_the_work_and_that_it_may_push(attach, work):
    shim = attach(**CONFIG, localOnly=False)
    shim.call("orchestrate", {"routeId": route(shim, work)}, audience=WEB)
    [question] = shim.received["dsh.approve"]
    assert all(text in question["reason"] for text in (MARKER, "work by one", "may push"))
