"""Each outcome reaches its session once, whatever is lost on the way."""

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sidecar import RpcError
from tests.support.waiting import until

GOAL = {"prompt": "Add the helpers"}
JOB_LIMIT = {"code": -32000, "message": "background job limit reached"}


def test_a_result_that_dsh_never_confirmed_is_announced_once(attach):
    crashed = attach()
    crashed.result(crashed.begin("delegate", GOAL))
    assert crashed.notices() == []
    crashed.close()

    stranger = attach({"sessions": ["b"]})
    stranger.catch_up("b")
    resumed, twin = attach(), attach()
    until(lambda: resumed.catch_up() or resumed.notices() + twin.notices())
    twin.catch_up()

    assert stranger.received["dsh.job"] == []
    [notice] = resumed.notices() + twin.notices()
    assert notice.startswith("baro succeeded")


def test_an_announced_outcome_is_not_repeated_by_the_next_daemon(attach, runs):
    first = attach()
    first.background()
    until(first.notices)
    first.catch_up()
    runs.sidecar.kill()
    runs.sidecar.start()

    second = attach()
    second.catch_up()

    assert (len(first.notices()), second.notices()) == (1, [])


def test_an_outcome_read_with_baro_control_is_not_announced_too(attach, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach()
    run_id = shim.background()
    request = shim.begin("control", {"action": "wait", "run_id": run_id}, callId="w")
    until(lambda: baro.reached("S1"))
    baro.release("S1")
    result = shim.result(request)
    shim.request("dsh.received", callId="w", settles=result["settles"])

    assert result["text"].startswith("baro succeeded")
    assert shim.received["dsh.job"][-1]["end"]["status"] == "completed"
    assert shim.notices() == []


def test_a_job_that_dsh_refuses_costs_neither_the_run_nor_its_notice(attach, runs):
    shim = attach()
    shim.answers["dsh.job"] = JOB_LIMIT
    assert shim.call("delegate", GOAL)["stopReason"] == "completed"
    run_id = shim.background()
    assert runs.outcome(run_id)["classification"] == "succeeded"
    until(shim.notices)
    shim.close()

    later = attach()
    [notice] = until(lambda: later.catch_up() or later.notices())
    assert run_id in notice


def test_a_job_goes_on_from_its_cursor_after_a_daemon_restart(attach, runs, baro):
    baro.script(Scenario(hold=["S3"]))
    first = attach()
    run_id = first.background()
    until(lambda: any("S3" in job["output"] for job in first.received["dsh.job"]))
    runs.sidecar.kill()
    first.close()
    runs.sidecar.start()
    baro.release("S3")

    second = attach({"jobs": {run_id: first.received["dsh.job"][-1]["cursor"]}})
    until(second.notices)

    lines = "".join(job["output"] for shim in (first, second) for job in shim.received["dsh.job"]).split("\n")
    milestones = [milestone["text"] for milestone in runs.get(run_id)["milestones"]]
    assert [line for line in lines if line in milestones][: len(milestones)] == milestones


def test_the_panel_shows_every_run_and_its_stop_button_works(attach, runs, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach()
    run_id = runs.start()

    def shown():
        return [run["state"] for panel in shim.received["dsh.panel"][-1:] for run in panel["runs"]]

    until(lambda: shown() == ["running"])
    shim.request("dsh.act", action="stop", runId=run_id)
    until(lambda: shown() == ["finished"])
    assert shim.received["dsh.job"] == []


def test_a_refused_orchestration_is_not_announced_as_interrupted(attach):
    shim = attach(autoOrchestrate=True)
    with pytest.raises(RpcError, match="no plan"):
        shim.call("orchestrate", {"routeId": "unknown"})
    shim.catch_up()
    assert shim.notices() == []
