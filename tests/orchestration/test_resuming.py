"""An orchestration outlives the daemon and its caller, and repeats no finished work."""

import contextlib
import json
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sage import (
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


def test_a_step_whose_dsh_died_is_paused_while_a_lane_works_on(orchestrate, client, baro, for_baro):
    def states():
        view = client.call("sage.get", requestId="call-1")
        return [view["state"], *(each["status"] for each in view["requirements"])]

    baro.script(Scenario(hold=["S1"]))
    config = catalog(agent("writer", {"docs": 0.9}), lane("one"))
    shim = orchestrate(task=task(step("text", "docs"), step("work")), config=config, **for_baro)
    shim.child()
    until(lambda: baro.reached("S1"))
    shim.close()
    until(lambda: states() == ["running", "paused", "running"])
    baro.release("S1")
    until(lambda: states() == ["paused", "paused", "completed"])


def test_a_log_with_fields_of_another_release_is_resumed(sidecar, orchestrate, halfway):
    before, _ = halfway
    sidecar.kill()
    [log] = (sidecar.state / "sage" / "orchestrations").iterdir()
    text = log.read_text()
    for neighbour in ('"type":', '"agentId":', '"requirements":', '"requestId":', '"input":'):
        assert neighbour in text
        text = text.replace(neighbour, f'"novel":1,{neighbour}')
    log.write_text(text + json.dumps({"type": "Novel"}) + "\n")
    shim = orchestrate(routeId=log.stem, requestId=before.params["requestId"])
    shim.complete(shim.child(), "second result")
    assert [each["summary"] for each in shim.ended()["requirementResults"]] == [
        "first result",
        "second result",
    ]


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


def test_baro_lanes_go_on_after_a_restart_with_nobody_listening(sidecar, client, baro, for_baro):
    baro.script(Scenario(), when={"Do the first.": Scenario(hold=["S3"])})
    client.send("sage.orchestrate", task=TWO_RUNS, config=catalog(lane("one")), **for_baro)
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


def test_a_repeated_request_joins_its_orchestration_after_another_client_has(sidecar, client, baro, for_baro):
    baro.script(Scenario(hold=["S1"]))
    params = {"task": task(), "config": catalog(lane("one")), "requestId": "mine"} | for_baro
    client.send("sage.orchestrate", **params)
    route_id = in_state(client, "running")["routeId"]
    onlooker = sidecar.connect()
    waiting = onlooker.send("sage.orchestrate", routeId=route_id)
    onlooker.call("sage.get", routeId=route_id)
    baro.release("S1")
    onlooker.result(waiting)
    assert client.call("sage.orchestrate", **params)["routeId"] == route_id
    assert len(baro.runs()) == 1


def test_a_lane_with_credentials_waits_until_a_caller_brings_them_again(sidecar, client, baro, for_baro):
    baro.script(Scenario(), when={"Do the first.": Scenario(hold=["S3"])})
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


def test_a_credential_that_pass_env_lets_through_is_waited_for_and_not_stored(sidecar, repo, baro):
    def call(**params):
        """From a process of its own, whose environment the daemon reads."""
        program = (
            "import json, sys; from tests.support.sidecar import RawClient;"
            "RawClient(sys.argv[1]).call('sage.orchestrate', **json.loads(sys.argv[2]))"
        )
        command = [sys.executable, "-c", program, sidecar.start().socket, json.dumps(params)]
        return subprocess.Popen(
            command, cwd=Path(__file__).parents[2], env=sidecar.env | secret, stderr=subprocess.DEVNULL
        )

    secret = {"SHOP_TOKEN": "sk-6677889900"}
    sidecar.configure(command=baro.command, passEnv=["SHOP_*"])
    baro.script(Scenario(), when={"Do the first.": Scenario(hold=["S3"])})
    with call(task=TWO_RUNS, config=catalog(lane("one")), cwd=str(repo)):
        until(lambda: baro.reached("S3"))
        sidecar.kill()
    baro.release("S3")
    paused = in_state(sidecar.start().connect(), "paused")
    assert (len(baro.runs()), files_holding(sidecar.state, secret["SHOP_TOKEN"])) == (1, [])
    assert call(routeId=paused["routeId"]).wait() == 0
    assert [record.env["SHOP_TOKEN"] for record in baro.runs()] == [secret["SHOP_TOKEN"]] * 2


def test_a_waiting_caller_is_told_when_a_replan_needs_credentials(sidecar, client, baro, for_baro):
    baro.script(Scenario(), when={"--llm codex": Scenario(hold=["S1"], ending="verification_failed")})
    config = catalog(
        lane("one", args=["--llm", "codex"]), lane("two", {"code": 0.7}, env={"LANE_KEY": "sk-1"})
    )
    client.send("sage.orchestrate", task=task(), config=config, **for_baro)
    watcher = sidecar.connect()
    route_id = in_state(watcher, "running")["routeId"]
    until(lambda: watcher.call("sage.get", routeId=route_id)["requirements"][0]["runId"])
    sidecar.kill()
    client = sidecar.start().connect()
    waiting = client.send("sage.orchestrate", routeId=route_id)
    client.call("sage.get", routeId=route_id)
    baro.release("S1")
    with pytest.raises(RpcError, match="LANE_KEY"):
        client.result(waiting)
    result = client.call("sage.orchestrate", routeId=route_id, config=config, **for_baro)
    assert statuses(result) == {"work": ("two", "completed")}


@pytest.mark.parametrize("seed", range(int(os.environ.get("ORCHESTRATION_KILL_SEEDS", 1))))
def test_kills_at_any_moment_run_nothing_twice(sidecar, orchestrate, baro, for_baro, seed):
    steps = [step(f"r{n}", "code" if n % 4 == 2 else "docs", [f"r{n - 1}"] if n else []) for n in range(12)]
    params = {"task": task(*steps), "config": catalog(agent("writer", {"docs": 0.9}), lane("one"))} | for_baro
    chance, children, result = random.Random(seed), set(), None
    for kills_left in reversed(range(7)):
        shim = orchestrate(**params)
        killer = threading.Timer(chance.uniform(0, 0.3) if kills_left else 600, sidecar.kill)
        killer.start()
        with contextlib.suppress(OSError):
            while "method" in (message := shim.read()):
                children.add(message["params"]["childKey"])
                shim.complete(message)
            result = message["result"]
        killer.cancel()
        killer.join()
        if result:
            break
    assert (result["status"], len(children), len(baro.runs())) == ("completed", 9, 3)
    assert counts(sidecar.start().connect()) == {("writer", "docs"): 9, ("one", "code"): 3}
