"""The `baro` tool and `baro_control`, from the daemon's side."""

import re

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.sidecar import RpcError
from tests.support.waiting import until

GOAL = {"description": "helpers", "prompt": "Add the helpers"}
WEB = {"browser": True}


def test_bad_calls_are_refused_before_anyone_is_asked_or_anything_starts(attach, runs):
    shim = attach()
    picture = {"prompt": [{"type": "text", "text": "like this"}, {"type": "image"}]}

    assert "`prompt`" in shim.refusal("delegate", {"description": "d"}, audience=WEB)
    assert "`background`" in shim.refusal("delegate", GOAL | {"background": True}, audience=WEB)
    assert "holds image" in shim.refusal("provider", picture, audience=WEB)
    assert "SESSION_REQUIRED" in shim.refusal("delegate", GOAL, lineage=[])
    assert "needs `run_id`" in shim.refusal("control", {"action": "cancel"})
    assert "either `task` or `routeId`" in shim.refusal("orchestrate", {})
    assert "/no/baro" in attach(command="/no/baro").refusal("delegate", GOAL, audience=WEB)
    assert "PROTOCOL_MISMATCH" in attach({"protocol": 99}).refusal("delegate", GOAL)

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
    assert "READ_ONLY" in shim.refusal("control", message, lineage=read_only)
    assert "RUN_NOT_FOUND" in shim.refusal("control", run | {"action": "status"}, lineage=[shim.session("b")])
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


def test_an_answer_goes_only_to_the_question_that_it_names(attach, baro):
    baro.script(Scenario(question="Tabs?"))
    shim = attach()
    run = {"run_id": shim.background()}
    asked = shim.call("control", run | {"action": "wait"})["text"]
    answer = run | {"action": "answer", "text": "Yes"}

    assert "NO_QUESTION" in shim.refusal("control", answer | {"question_id": "earlier"})
    with pytest.raises(RpcError, match="that question"):
        shim.request("dsh.act", action="answer", runId=run["run_id"], text="Yes", questionId="earlier")
    named = re.search(r"question_id: ([^)]+)", asked)[1]
    assert shim.call("control", answer | {"question_id": named})["text"].startswith("The answer was sent.")


def test_the_config_is_a_layer_of_settings_and_a_model_chooses_only_the_lane(attach, runs, baro):
    runs.sidecar.configure(land="never", lanes={"one": {}, "two": {"args": ["--parallel", "2"]}})
    shim = attach(check="echo from the plugin; false", maxAttempts=1)

    result = shim.call("delegate", GOAL | {"lane": "two"}, audience=WEB)

    assert result["value"]["classification"] == "verification_failed"
    assert "--parallel" in baro.runs()[0].argv
    assert "nothing lands by itself" in shim.received["dsh.approve"][0]["reason"]
    assert "one, two" in shim.refusal("delegate", GOAL | {"lane": "three"})
    for key in ("command", "check", "setup", "args", "env"):
        assert f"unknown field `{key}`" in shim.refusal("delegate", GOAL | {key: "true"})


def test_a_caller_that_leaves_is_answered_at_once_and_told_the_outcome_later(attach, baro):
    baro.script(Scenario(hold=["S1"]))
    shim = attach()
    request = shim.begin("delegate", GOAL, callId="c")
    shim.send("dsh.leave", callId="c")
    assert "NOT done yet" in shim.result(request)["text"]
    shim.request("dsh.received", callId="c")
    baro.release("S1")
    assert until(shim.notices)[0].startswith("baro succeeded")
