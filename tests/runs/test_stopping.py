"""Nothing of a run's process tree outlives any ending."""

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("point", "phase"),
    [("intake",) * 2, ("architect",) * 2, ("planning",) * 2, ("S3", "executing"), ("finalizing",) * 2],
)
def test_a_cancel_in_any_phase_leaves_no_process(runs, point, phase):
    runs.baro.script(Scenario(hold=[point], stubborn=True))
    run_id = runs.start(disposeGraceMs=400)
    until(lambda: runs.baro.reached(point))
    runs.until(run_id, lambda run: run["phase"] == phase)
    assert runs.baro.runs()[0].pids["stubborn"] in runs.baro.survivors()
    run = runs.call("run.cancel", runId=run_id)
    assert (run["outcome"]["stopReason"], run["outcome"]["classification"]) == ("aborted", "cancelled")
    assert not runs.baro.survivors()
    assert not (runs.repo / "baro.lock").exists()
    assert not [story for story in run["stories"] if story["state"] in ("failed", "running")]


def test_a_normal_end_leaves_no_process(runs):
    runs.baro.script(Scenario(stubborn=True))
    assert runs.outcome(runs.start(disposeGraceMs=400))["classification"] == "succeeded"
    assert "stubborn" in runs.baro.runs()[0].pids
    assert not runs.baro.survivors()


def test_a_cancelled_run_reports_what_had_merged(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    until(lambda: runs.baro.reached("S3"))
    outcome = runs.call("run.cancel", runId=run_id)["outcome"]
    assert (outcome["storiesCompleted"], outcome["commits"], outcome["branch"]) == (
        2,
        4,
        f"baro/add-the-helpers-{run_id[:6]}",
    )


def test_signals_come_in_order_and_a_done_after_the_cancel_does_not_count(runs):
    program = runs.program("""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: emit(**DONE, signal=number))
        emit(type="architect_start")
        while True:
            signal.pause()
    """)
    run_id = runs.start(command=program, disposeGraceMs=2000)
    runs.until(run_id, lambda run: run["phase"] == "architect")
    assert runs.call("run.cancel", runId=run_id)["outcome"]["classification"] == "cancelled"
    assert 0 < runs.stream(run_id).index(b'"signal":2') < runs.stream(run_id).index(b'"signal":15')


def test_a_done_before_the_cancel_stands(runs):
    runs.baro.script(Scenario(hold=["exit"]))
    run_id = runs.start()
    until(lambda: runs.baro.reached("exit"))
    assert runs.call("run.cancel", runId=run_id)["outcome"]["classification"] == "succeeded"


def test_a_baro_that_hangs_after_done_is_stopped_and_its_result_stands(runs):
    runs.sidecar.configure(exitTimeoutMs=200)
    runs.baro.script(Scenario(hold=["exit"]))
    assert runs.outcome(runs.start())["classification"] == "succeeded"
    assert not runs.baro.survivors()


def test_a_queued_run_is_cancelled_without_starting(runs):
    runs.sidecar.configure(maxRuns=1)
    runs.baro.script(Scenario(hold=["intake"]))
    first, second = runs.start("first"), runs.start("second")
    run = runs.call("run.cancel", runId=second)
    assert (run["outcome"]["classification"], run["startedAt"]) == ("cancelled", None)
    runs.baro.release("intake")
    runs.wait(first)
    assert [record.goal for record in runs.baro.runs()] == ["first"]


def test_the_time_limit_holds_with_no_daemon(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    run_id = runs.start(timeoutMs=2500)
    until(lambda: runs.baro.reached("intake"))
    runs.sidecar.kill()
    until(lambda: not runs.baro.survivors())
    runs.sidecar.start()
    assert runs.outcome(run_id)["classification"] == "limit_reached"


def test_the_cost_limit_stops_the_run(runs):
    runs.baro.script(Scenario(cost_usd=1, hold=["S1"]))
    outcome = runs.outcome(runs.start(maxCostUsd=2.5))
    assert (outcome["classification"], outcome["stopReason"]) == ("limit_reached", "error")
    assert "maxCostUsd" in outcome["text"]
