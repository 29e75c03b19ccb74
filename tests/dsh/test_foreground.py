"""The `baro` tool and provider in real dsh, while the caller waits."""

import json
import signal
import sys
from pathlib import Path

import psutil
import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from dsh_sidecar.testing.model import after, call, echo, say, script
from tests.dsh.live import DriverError, LiveDsh
from tests.support.baros import add_remote
from tests.support.dsh import NEWEST, OLDEST, PATIENCE_S, on
from tests.support.sidecar import CLI
from tests.support.waiting import until


def delegate(goal="Add the helpers", **arguments):
    return call("baro", description="helpers", prompt=goal, **arguments)


def newest_run(dsh):
    client = dsh.sidecar.connect()
    return client.call("run.wait", runId=client.call("run.list")["runs"][0]["runId"])


def test_headless_dsh_starts_the_daemon_and_its_model_gets_the_outcome(dsh, baro):
    add_remote(dsh.workspace)
    (dsh.workspace / ".env").write_text("FROM_THE_PROJECT=1\n")
    baro.script(Scenario(question="Which style?"))
    dsh.install(
        "headless", command=baro.command, localOnly=False, args=["--llm", "codex"], env={"A_KEY": "k"}
    )
    assert dsh.sidecar.pid is None

    done = dsh.headless(script(delegate(), echo()))

    assert (done.returncode, done.stderr) == (0, "")
    [record] = baro.runs()
    for fact in ("baro succeeded", "7 commits", record.branch, "/pull/7", "3 of 3", "Which style?"):
        assert fact in done.stdout
    assert record.goal == "Add the helpers"
    assert "codex" in record.argv
    assert record.env["A_KEY"] == "k"
    assert not {"DEEPSEEK_API_KEY", "FROM_THE_PROJECT"} & record.env.keys()
    first, last = dsh.model.requests
    assert "10 to 30 minutes" in first.system
    ours = {"baro", "baro_control", "sage_route_task", "sage_orchestrate_task", "sage_report_outcome"}
    declared = [tool for tool in first.body["tools"] if tool.get("function", tool)["name"] in ours]
    assert len(declared) == len(ours)
    assert len(json.dumps(declared, separators=(",", ":"))) <= 6000
    assert not [text for text in last.user_texts if text.startswith("background job")]


def test_a_failure_a_cancel_and_a_dispose_each_reach_the_caller(dsh, baro):
    baro.script(Scenario(hold=["S1"]), when={"reject": Scenario(ending="goal_rejected"), "quick": Scenario()})
    live = LiveDsh(dsh, command=baro.command, disposeGraceMs=1000)

    rejected, empty = live.turn("a", delegate("reject it"), delegate(" "))
    assert rejected.startswith("Error: baro failed: its review judged that the goal is NOT met")
    assert "goal" in empty
    assert empty.startswith("Error: [")

    turn = live.begin("a", delegate())
    until(lambda: len(baro.reached("S1")) == 2)
    assert [job["status"] for job in live.order("jobs", "a")] == ["failed", "running"]
    live.order("cancel", "a")
    turn.result(PATIENCE_S)
    assert newest_run(dsh)["outcome"]["stopReason"] == "aborted"

    live.order("delegate", "a", "baro", [{"type": "text", "text": "quick"}])
    result = live.order("result", "a")
    assert (result["stopReason"], result["structured"]["success"]) == ("completed", True)

    live.order("delegate", "a", "baro", [{"type": "text", "text": "slow"}])
    until(lambda: len(baro.reached("S1")) == 4)
    live.order("dispose", "a")
    assert live.order("result", "a")["stopReason"] == "aborted"
    assert newest_run(dsh)["outcome"]["classification"] == "cancelled"

    with pytest.raises(DriverError, match="goal"):
        live.order("delegate", "a", "baro", [{"type": "text", "text": " "}])

    turn = live.begin("a", delegate())
    until(lambda: len(baro.reached("S1")) == 5)
    live.order("unloadPlugin")
    turn.result(PATIENCE_S)
    assert newest_run(dsh)["outcome"]["stopReason"] == "aborted"
    assert baro.survivors() == []
    assert live.notices("a") == []
    assert "baro" not in live.heard("a").tools


@on(OLDEST, NEWEST)
def test_shutting_dsh_down_stops_a_foreground_run(dsh, baro):
    baro.script(Scenario(hold=["S1"]))
    dsh.install("headless", command=baro.command)
    process = dsh.spawn("--profile", "headless", script(delegate()))
    until(lambda: baro.reached("S1"), PATIENCE_S)

    process.send_signal(signal.SIGTERM)

    assert process.wait(PATIENCE_S) == 0
    assert newest_run(dsh)["outcome"]["stopReason"] == "aborted"
    assert baro.survivors() == []


@on(OLDEST, NEWEST)
def test_a_waiting_call_survives_killed_daemons(dsh, baro):
    """One run ends after the restart, one while no daemon can be started, and one is cancelled then."""
    baro.script(Scenario(hold=["S3"]))
    broken = dsh.sidecar.root / "broken"
    unless_broken = ["sh", "-c", 'test ! -e "$0" && exec "$@"', broken, *CLI]
    live = LiveDsh(dsh, command=baro.command, sidecarCommand=unless_broken)

    def kill_in_mid_run(number):
        turn = live.begin("a", delegate())
        record = until(lambda: baro.reached("S3")[number:], PATIENCE_S)[0]
        dsh.sidecar.kill()
        return turn, record

    turn, record = kill_in_mid_run(0)
    until(lambda: dsh.sidecar.pid)
    baro.release("S3", record)
    assert turn.result(PATIENCE_S)[0].startswith("baro succeeded")

    broken.touch()
    turn, record = kill_in_mid_run(1)
    baro.release("S3", record)
    until(lambda: not baro.survivors())
    assert not turn.done()
    broken.unlink()
    assert turn.result(PATIENCE_S)[0].startswith("baro succeeded")
    with open(newest_run(dsh)["streamPath"]) as stream:
        kinds = [json.loads(line)["type"] for line in stream]
    assert (kinds.count("init"), kinds.count("story_merged"), kinds[-1]) == (1, 3, "done")

    broken.touch()
    turn, record = kill_in_mid_run(2)
    live.order("cancel", "a")
    turn.result(PATIENCE_S)
    broken.unlink()
    until(lambda: [job["status"] for job in live.order("jobs", "a")] == ["completed", "completed", "killed"])
    assert (len(baro.runs()), baro.survivors()) == (3, [])
    live.turn("a")
    assert live.notices("a") == []


def test_guards_and_approval_hold_for_a_session_and_its_children(dsh, baro):
    live = LiveDsh(dsh, command=baro.command)
    live.turn("a")

    def in_a_child():
        child = script(delegate(), echo())
        live.order("delegate", "a", "spawn", [{"type": "text", "text": child}])
        return live.order("result", "a")["output"][0]["text"]

    live.order("preset", "a", "read-only")
    assert "[READ_ONLY]" in live.turn("a", delegate())[0]
    assert "[READ_ONLY]" in in_a_child()
    live.order("preset", "a", "workspace-write")
    live.order("plan", "a", True)
    assert "[PLAN_MODE]" in live.turn("a", delegate())[0]
    assert "A parent of this session is in plan mode" in in_a_child()
    live.order("plan", "a", False)
    assert in_a_child().startswith("baro succeeded"), "nobody can be asked yet"

    live.order("answerApprovals", ["rejected", "rejected", "allowed-once"])
    assert "The user declined" in live.turn("a", delegate())[0]
    assert "The user could not be asked" in in_a_child()
    gate = dsh.sidecar.root / "gate"
    parent_turn = live.begin("a", after(gate, say("bye")))
    until(lambda: any(str(gate) in text for text in live.heard("a").user_texts))
    assert "The user declined" in in_a_child()
    gate.touch()
    parent_turn.result(PATIENCE_S)
    assert len(baro.runs()) == 1

    assert live.turn("a", delegate())[0].startswith("baro succeeded")
    live.order("preset", "a", "danger-full-access")
    assert live.turn("a", delegate())[0].startswith("baro succeeded")
    asked = live.order("asked")
    assert [each["session"] for each in asked] == ["a"] * 3
    assert "Add the helpers" in asked[0]["reason"]


@on(OLDEST, NEWEST)
def test_the_stock_subagent_tool_can_use_the_provider(dsh, baro):
    """On 0.2 that tool returns at once, and the outcome comes in dsh's own notice."""
    stock = {
        "provider": "baro",
        "toolName": "stock",
        "backgroundMode": "one-shot",
        "maxDepth": "provider-managed",
    }
    dsh.install("headless", command=baro.command)
    dsh.patch(
        "headless", [{"insert": [{"id": "stock", "name": "@deepseek-ai/dsh-tool-subagent", "config": stock}]}]
    )

    assert (
        dsh.headless(script(call("stock", description="helpers", prompt="Add the helpers"))).returncode == 0
    )

    last = dsh.model.requests[-1]
    assert sum("baro succeeded" in text for text in last.user_texts + last.tool_results) == 1


@on(OLDEST)
def test_without_a_record_the_daemon_comes_from_path_and_inherits_nothing_of_the_project(dsh, baro):
    dsh.env["PATH"] = f"{Path(sys.executable).parent}:{dsh.env['PATH']}"
    (dsh.workspace / ".env").write_text("SIDECAR_BAIT=1\n")
    dsh.install("headless", command=baro.command)
    (dsh.profile("headless") / "node_modules/dsh-sidecar/sidecar.json").unlink()

    assert "baro succeeded" in dsh.headless(script(delegate(), echo())).stdout

    assert not {"SIDECAR_BAIT", "DEEPSEEK_API_KEY"} & psutil.Process(dsh.sidecar.pid).environ().keys()


def test_hostile_text_stays_text(dsh, baro):
    hostile = '{{x}} {{ a.b }} !!js process.exit(9)\n- a: &b [*c]\n---\n\u2028# "q" \''
    baro.script(Scenario(stories=[Story("S1", hostile, says=hostile)]))
    agents = [{"agentId": "self", "skills": {"{{x}}": 0.9, "$&": 0.5}, "cost": 1, "latencyMs": 1}]
    live = LiveDsh(dsh, command=baro.command, providerName="factory", agents=agents)
    goal = "{{x}} half an emoji \ud83d and \\ud83d"

    [result] = live.turn("a", call("factory", description="!!js {{x}}: \ud83d", prompt=goal))

    assert result.startswith("baro succeeded")
    assert baro.runs()[0].goal == "{{x}} half an emoji \ufffd and \\ud83d"
    assert "`factory` tool" in live.heard("a").system
    assert '"enum": ["$&", "{{x}}"]' in json.dumps(live.heard("a").tools["sage_route_task"])
    if dsh.version != NEWEST:
        run = newest_run(dsh)
        assert run["label"] == "!!js {{x}}: \ufffd"
        until(lambda: [each["label"] for each in dsh.stored_panel().get("runs", [])] == [run["label"]])


@on(OLDEST)
def test_dsh_works_on_without_a_daemon_and_with_a_bad_config(dsh, baro):
    dsh.install("headless", sidecarCommand="/nowhere/dsh-sidecar")
    missing = dsh.headless(script(delegate(), echo()))
    assert missing.returncode == 0
    assert "/nowhere/dsh-sidecar" in missing.stdout
    assert "dsh-sidecar setup" in missing.stdout

    dsh.install("headless", providerName="{{x}}")
    misconfigured = dsh.headless(script(delegate(), echo()))
    assert misconfigured.returncode == 0
    assert "config.providerName" in misconfigured.stdout
    assert misconfigured.stderr.count("config.providerName") == 1
