"""An orchestration outlives the daemon and its caller, and repeats no finished work."""

import os
import time

import pytest

from dsh_sidecar.demo.baro import Scenario
from tests.routing.support import (
    MARKER,
    agent,
    catalog,
    counts,
    files_holding,
    lane,
    refusal,
    route,
    statuses,
    step,
    task,
)
from tests.support.sidecar import RpcError
from tests.support.waiting import until

ADA = agent("ada", {"code": 0.95}, permissions=["repo"], tokenPrices={"input": 1, "output": 1})
BO = agent("bo", {"code": 0.7}, permissions=["repo"])
CHAIN = task(step("first"), step("second", after=["first"]), requiredPermissions=["repo"])
TWO_RUNS = task(step("first"), step("second", after=["first"]))


def in_state(client, state):
    return until(
        lambda: [each for each in client.call("sage.list")["orchestrations"] if each["state"] == state]
    )[0]


@pytest.fixture
def halfway(orchestrate):
    """A caller whose first requirement is done, and its second child."""
    shim = orchestrate(task=CHAIN, config=catalog(ADA, BO), cwd="/tmp")
    shim.complete(shim.child(), "first result")
    return shim, shim.child()


def test_after_a_daemon_restart_the_same_child_is_asked_for_again(sidecar, orchestrate, halfway):
    before, child = halfway
    sidecar.kill()
    client = sidecar.start().connect()
    in_state(client, "paused")
    shim = orchestrate(**before.params)
    again = shim.child()
    assert again | {"id": None} == child | {"id": None}
    shim.complete(again, "second result", elapsedMs=90_000)
    result = shim.ended()
    assert [each["summary"] for each in result["requirementResults"]] == ["first result", "second result"]
    assert result["outcome"]["actualLatencyMs"] >= 90_000
    assert counts(client) == {("ada", "code"): 2}
    repeated = orchestrate(**before.params).ended()
    assert (repeated["routeId"], statuses(repeated)) == (result["routeId"], statuses(result))


def test_after_a_dsh_crash_it_resumes_by_route_id_and_remembers_what_was_spent(orchestrate, client, halfway):
    before, child = halfway
    client.call("sage.usage", childKey=child["childKey"], usage={"inputTokens": 2_000_000})
    with pytest.raises(RpcError, match="Another call"):
        orchestrate(routeId=child["routeId"], requestId="too soon").ended()
    before.close()
    spent = in_state(client, "paused")["cost"]
    with pytest.raises(RpcError, match="works in /tmp"):
        orchestrate(routeId=child["routeId"], requestId="elsewhere", cwd="/var").ended()
    assert (
        refusal(client, "sage.orchestrate", routeId=child["routeId"]).code == "SAGE_ORCHESTRATION_UNAVAILABLE"
    )
    shim = orchestrate(routeId=child["routeId"], requestId="call-2")
    again = shim.child()
    assert (again["label"], again["requestId"]) == ("sage:ada:second", "call-2")
    shim.complete(again, usage={"inputTokens": 1_000_000})
    assert shim.ended()["status"] == "completed"
    assert client.call("sage.get", routeId=child["routeId"])["cost"] == pytest.approx(spent + 1)


def test_a_resume_checks_permissions_again(orchestrate, client, halfway):
    before, child = halfway
    before.close()
    in_state(client, "paused")
    shim = orchestrate(
        routeId=child["routeId"], requestId="call-2", config=catalog(ADA | {"permissions": []}, BO)
    )
    shim.answer(shim.asked("child.stop"))
    shim.complete(shim.child())
    assert statuses(shim.ended()) == {"first": ("ada", "completed"), "second": ("bo", "completed")}


def test_a_resume_checks_limits_again(orchestrate, client, halfway):
    before, child = halfway
    before.close()
    in_state(client, "paused")
    shim = orchestrate(
        routeId=child["routeId"], requestId="call-2", config=catalog(ADA, BO, defaultBudget=0.01)
    )
    result = shim.ended()
    assert (result["status"], "budget" in result["diagnostic"]) == ("failed", True)
    assert result["requirementResults"][0]["summary"] == "first result"


def test_what_nobody_comes_back_for_expires_and_is_still_learned(sidecar, client, halfway):
    route(client)
    sidecar.kill()
    files = files_holding(sidecar.state, MARKER)
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600, 0o600]
    for path in files:
        os.utime(path, (time.time() - 8 * 24 * 3600,) * 2)
    client = sidecar.start().connect()
    assert in_state(client, "finished")["status"] == "aborted"
    until(lambda: not any(path.exists() for path in files))
    assert counts(client) == {("ada", "code"): 1}


def test_baro_lanes_go_on_after_a_restart_with_nobody_listening(sidecar, client, repo, baro):
    baro.script(Scenario(), when={'step is "first"': Scenario(hold=["S3"])})
    # The test's own environment is the submitter's, and baro writes under its HOME.
    wrapper = repo.parent / "private-baro"
    wrapper.write_text(f'#!/bin/sh\nHOME={sidecar.home} exec {baro.command} "$@"\n')
    wrapper.chmod(0o755)
    client.send(
        "sage.orchestrate", task=TWO_RUNS, config=catalog(lane("one")), cwd=str(repo), command=str(wrapper)
    )
    until(lambda: baro.reached("S3"))
    sidecar.kill()
    baro.release("S3")
    route_id = in_state(sidecar.start().connect(), "finished")["routeId"]
    sidecar.kill()
    client = sidecar.start().connect()
    result = client.call("sage.orchestrate", routeId=route_id)
    assert all("summary" in each for each in result["requirementResults"])
    assert (result["status"], len(baro.runs()), counts(client)) == ("completed", 2, {("one", "code"): 2})
    assert files_holding(sidecar.state / "sage", MARKER) == []


def test_a_lane_with_credentials_waits_until_a_caller_brings_them_again(sidecar, client, baro, for_baro):
    baro.script(Scenario(), when={'step is "first"': Scenario(hold=["S3"])})
    config = catalog(lane("one", env={"LANE_KEY": "sk-6677889900"}))
    route_id = route(client, task=TWO_RUNS, config=config)
    error = refusal(client, "sage.orchestrate", routeId=route_id, **for_baro)
    assert (error.code, "LANE_KEY" in error.message) == ("ENV_INVALID", True)
    client.send("sage.orchestrate", routeId=route_id, config=config, **for_baro)
    until(lambda: baro.reached("S3"))
    sidecar.kill()
    baro.release("S3")
    client = sidecar.start().connect()
    in_state(client, "paused")
    assert files_holding(sidecar.root, "sk-6677889900") == []
    assert refusal(client, "sage.orchestrate", routeId=route_id).code == "ENV_INVALID"
    assert (
        client.call("sage.orchestrate", routeId=route_id, config=config, **for_baro)["status"] == "completed"
    )
    assert [record.env["LANE_KEY"] for record in baro.runs()] == ["sk-6677889900"] * 2
