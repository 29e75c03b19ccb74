"""The `baro` tool and `baro_control`, from the daemon's side."""

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.sidecar import RpcError
from tests.support.waiting import until

GOAL = {"description": "helpers", "prompt": "Add the helpers"}
WEB = {"browser": True}


def refusal(shim, tool, arguments, **facts):
    with pytest.raises(RpcError) as raised:
        shim.call(tool, arguments, **facts)
    return f"{raised.value.code} {raised.value.message}"


def test_bad_calls_are_refused_before_anyone_is_asked_or_anything_starts(attach, runs):
    shim = attach()
    picture = {"prompt": [{"type": "text", "text": "like this"}, {"type": "image"}]}

    assert "`prompt`" in refusal(shim, "delegate", {"description": "d"}, audience=WEB)
    assert "`background`" in refusal(shim, "delegate", GOAL | {"background": True}, audience=WEB)
    assert "holds image" in refusal(shim, "provider", picture, audience=WEB)
    assert "SESSION_REQUIRED" in refusal(shim, "delegate", GOAL, lineage=[])
    assert "needs `run_id`" in refusal(shim, "control", {"action": "cancel"})
    assert "either `task` or `routeId`" in refusal(shim, "orchestrate", {})
    assert "/no/baro" in refusal(attach(command="/no/baro"), "delegate", GOAL, audience=WEB)
    assert "PROTOCOL_MISMATCH" in refusal(attach({"protocol": 99}), "delegate", GOAL)

    assert shim.received["dsh.approve"] == []
    assert runs.call("run.list")["runs"] == []


def test_a_repeated_call_joins_its_run_and_asks_nobody_again(attach, runs, baro):
    baro.script(Scenario(hold=["S1"]))
    first = attach()
    first.begin("delegate", GOAL, callId="c", audience=WEB)
    until(lambda: baro.reached("S1"))
    assert str(runs.repo) in first.received["dsh.approve"][0]["reason"]
    runs.sidecar.kill()
    runs.sidecar.start()
    baro.release("S1")

    second = attach({"calls": {"c": False}})
    result = second.call("delegate", GOAL, callId="c", audience=WEB)

    assert (result["stopReason"], result["value"]["commits"]) == ("completed", 6)
    assert (len(baro.runs()), second.received["dsh.approve"], second.notices()) == (1, [], [])


def test_ask_before_run_false_asks_nobody(attach):
    shim = attach(askBeforeRun=False)
    assert shim.call("delegate", GOAL, audience=WEB)["stopReason"] == "completed"
    assert shim.received["dsh.approve"] == []


def test_a_call_that_is_cancelled_as_it_arrives_starts_nothing_or_stops_it(attach, baro):
    baro.script(Scenario(hold=["intake"]))
    shim = attach()
    request = shim.begin("delegate", GOAL, callId="c")
    shim.send("dsh.cancel", callId="c")
    assert shim.result(request)["stopReason"] == "aborted"
    assert baro.survivors() == []


def test_a_question_waits_only_where_someone_can_answer(attach, runs, baro):
    baro.script(Scenario(question="Tabs?"))
    runs.sidecar.stop()
    runs.sidecar.configure(questionTimeoutMs=3_600_000)
    runs.sidecar.start()
    shim = attach()
    assert "Tabs?" in shim.call("delegate", GOAL)["text"]

    request = shim.begin("delegate", GOAL, audience=WEB)
    [waiting] = until(lambda: runs.call("run.list", state="waiting")["runs"])
    until(lambda: any("Answer with baro_control" in job["output"] for job in shim.received["dsh.job"]))
    shim.request("dsh.act", action="answer", runId=waiting["runId"], text="Always")
    assert "Always" in shim.result(request)["text"]


def test_the_limits_of_the_config_apply(attach, baro):
    baro.script(Scenario(hold=["S1"], cost_usd=1))
    for limit in ({"timeoutMs": 200}, {"maxCostUsd": 0.5}):
        assert attach(**limit).call("delegate", GOAL)["value"]["classification"] == "limit_reached"


def test_a_read_only_session_can_watch_and_stop_its_run_but_not_instruct_it(attach, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach()
    run = {"run_id": shim.background()}
    read_only = [shim.session(sandbox="read-only")]

    message = run | {"action": "message", "story_id": "S1", "text": "Delete it all"}
    assert "READ_ONLY" in refusal(shim, "control", message, lineage=read_only)
    assert "RUN_NOT_FOUND" in refusal(
        shim, "control", run | {"action": "status"}, lineage=[shim.session("b")]
    )
    assert "cancelled" in shim.call("control", run | {"action": "cancel"}, lineage=read_only)["text"]


def test_cancelling_a_wait_leaves_the_run_going(attach, runs, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach()
    run_id = shim.background()
    request = shim.begin("control", {"action": "wait", "run_id": run_id}, callId="w")
    shim.send("dsh.cancel", callId="w")
    assert shim.result(request)["value"]["state"] != "finished"
    baro.release("S1")
    assert runs.outcome(run_id)["classification"] == "succeeded"


def test_a_credential_reaches_neither_the_result_the_job_nor_the_panel(attach, runs, baro):
    secret = "sk-" + "a1b2c3d4" * 4
    baro.script(Scenario(stories=[Story("S1", "t", says=f"API_KEY={secret}")], hold=["S1"], chatter=5))
    shim = attach(env={"API_KEY": secret, "HOME": str(runs.sidecar.home)})
    request = shim.begin("delegate", GOAL)
    until(lambda: all("API_KEY=" in str(shim.received[name]) for name in ("dsh.job", "dsh.panel")))
    baro.release("S1")
    assert secret not in str([shim.result(request), shim.received])
