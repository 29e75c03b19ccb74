"""Jobs, background runs and `baro_control` in real dsh."""

import re

from dsh_sidecar.testing.baro import Scenario
from dsh_sidecar.testing.model import call, calls, echo, script
from tests.dsh.live import LiveDsh
from tests.support.dsh import NEWEST, OLDEST, PATIENCE_S, on
from tests.support.waiting import until


def background(goal):
    return call("baro", description=goal, prompt=goal, run_in_background=True)


def control(action, run_id="$RUN", **arguments):
    return call("baro_control", action=action, run_id=run_id, **arguments)


def run_id_in(text):
    return re.search(r"run_id: (\S+)", text)[1]


def test_a_background_run_is_a_job_that_its_own_session_steers(dsh, baro):
    baro.script(Scenario(question="Tabs or spaces?", hold=["S3"]), when={"doomed": Scenario(hold=["S1"])})
    live = LiveDsh(dsh, command=baro.command, disposeGraceMs=1000)

    started, asked, answered = live.turn(
        "a", background("helpers"), control("wait"), control("answer", "$JOB", text="Tabs")
    )
    run_id = run_id_in(started)
    assert "Tabs or spaces?\nAnswer with baro_control" in asked
    assert answered.startswith("The answer was sent.")
    [job] = live.order("jobs", "a")
    assert (job["label"], job["status"]) == ("helpers", "running")
    until(lambda: baro.reached("S3"))
    # The daemon hears of a story a moment after it starts, and until then refuses a message for it.
    client = dsh.sidecar.connect()
    until(
        lambda: "running" in [story["state"] for story in client.call("run.get", runId=run_id)["stories"][2:]]
    )

    stranger = live.turn("b", control("cancel", run_id), call("job_kill", job_id=job["id"]), call("job_list"))
    assert "is not a run of this session" in stranger[0]
    assert "another session" in stranger[1]
    assert "helpers" not in stranger[2]

    sent, waited, output = live.turn(
        "a",
        control("message", story_id="S3", text="Mind the tests"),
        control("wait", timeout_ms=1100),
        call("job_output", job_id="$JOB"),
    )
    assert sent.startswith("The message was sent.")
    assert "- S3 running" in waited
    assert "S1" in output
    assert "[status: running" in output
    until(lambda: len(baro.runs()[0].stdin) == 2)
    assert "Tabs" in baro.runs()[0].stdin[0]
    assert "Mind the tests" in baro.runs()[0].stdin[1]

    baro.release("S3")
    [notice] = until(lambda: live.notices("a"))
    assert "baro succeeded" in notice
    live.until_idle("a")
    [output] = live.turn("a", call("job_output", job_id="$JOB"))
    assert all(words in output for words in (f"baro/helpers-{run_id[:6]}", "baro_control can diff"))

    live.turn("a", background("doomed"))
    until(lambda: len(baro.reached("S1")) == 2)
    live.turn("a", call("job_kill", job_id="$JOB"))
    until(lambda: live.order("jobs", "a")[1]["status"] == "killed")
    assert "was cancelled" in live.turn("a", control("status"))[0]
    assert baro.survivors() == []
    assert len(live.notices("a")) == 1


def test_outcomes_reach_their_sessions_once_after_a_shutdown_and_a_crash(dsh, baro):
    baro.script(Scenario(hold=["S3"]))
    dsh.sidecar.configure(maxRuns=1)
    first = LiveDsh(dsh, command=baro.command)
    run_id = run_id_in(first.turn("a", background("outlives dsh"))[0])
    [record] = until(lambda: baro.reached("S3"))
    first.shut_down()

    second = LiveDsh(dsh, command=baro.command)
    second.resume("a")
    [job] = until(lambda: second.order("jobs", "a"))
    assert (job["label"], job["status"]) == ("outlives dsh", "running")
    if dsh.version != NEWEST:
        until(lambda: [run["state"] for run in dsh.stored_panel()["runs"]] == ["running"])
    baro.release("S3", record)
    [notice] = until(lambda: second.notices("a"))
    assert "baro succeeded" in notice
    assert run_id in notice
    second.until_idle("a")

    # dsh holds the second call's result back behind the first's, so the crash loses both.
    second.begin("b", calls(call("baro", prompt="first"), call("baro", prompt="second")))
    until(lambda: len(baro.reached("S3")) == 2)
    client = dsh.sidecar.connect()
    [queued] = until(lambda: client.call("run.list", state="queued")["runs"])
    client.call("run.cancel", runId=queued["runId"])
    until(lambda: "killed" in [job["status"] for job in second.order("jobs", "b")])
    second.kill()
    baro.release("S3")
    until(lambda: not baro.survivors())
    dsh.sidecar.kill()

    third = LiveDsh(dsh, command=baro.command)
    third.resume("a")
    third.resume("b")
    until(lambda: len(third.notices("b")) == 2)
    assert "baro succeeded" in str(third.notices("b"))
    assert "was cancelled" in str(third.notices("b"))
    third.until_idle("b")
    dsh.sidecar.kill()
    for session, notices in (("a", 1), ("b", 2)):
        assert "succeeded" in third.say(session, call("baro_control", action="status"))[-1]
        assert len(third.notices(session)) == notices


@on(OLDEST)
def test_a_job_id_from_before_a_restart_never_reaches_another_run(dsh, baro):
    baro.script(Scenario(hold=["S1"]), when={"first": Scenario()})
    before = LiveDsh(dsh, command=baro.command)
    started = before.turn("a", *map(background, ("first", "second", "third")))
    first, second, _ = (re.search(r"as job (\S+)\.", text)[1] for text in started)
    until(lambda: before.notices("a"))
    before.until_idle("a")
    before.shut_down()

    after = LiveDsh(dsh, command=baro.command)
    after.resume("a")
    until(lambda: len(after.order("jobs", "a")) == 2)
    stale = [
        step for old in (first, "baro-2") for step in (control("cancel", old), call("job_kill", job_id=old))
    ]
    results = after.say("a", *stale, control("cancel", second))

    assert all(text.startswith("Error") for text in results[-5:-1])
    assert [run["label"] for run in dsh.sidecar.connect().call("run.list", state="live")["runs"]] == ["third"]


@on(OLDEST, NEWEST)
def test_headless_dsh_exits_and_leaves_its_background_run_going(dsh, baro):
    baro.script(Scenario(hold=["S3"]))
    dsh.install("headless", command=baro.command)

    done = dsh.headless(script(background("helpers"), echo()))

    assert (done.returncode, done.stderr) == (0, "")
    until(lambda: baro.reached("S3"), PATIENCE_S)
    baro.release("S3")
    run = dsh.sidecar.connect().call("run.wait", runId=run_id_in(done.stdout))
    assert run["outcome"]["classification"] == "succeeded"
