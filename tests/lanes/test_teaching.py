"""What an attempt teaches about its lane, and what it does not."""

import shutil
from pathlib import Path

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.sage import agent, catalog, counts, lane, route, step, task, teach
from tests.support.waiting import until


def test_runs_teach_without_loading_numpy_and_retention_forgets_nothing(sidecar, runs, baro):
    baro.script(Scenario(), when={"break": Scenario(ending="verification_failed")})
    for goal in ("work", "break it", "break it again"):
        runs.wait(runs.start(goal))
    runs.call("sage.list")
    assert "numpy" not in Path(f"/proc/{sidecar.pid}/maps").read_text()
    for run in runs.call("run.list", review="pending")["runs"]:
        runs.call("run.discard", runId=run["runId"])
    assert runs.call("run.clean", olderThanDays=0)["runsRemoved"] == 3
    sidecar.kill()
    [stats] = sidecar.start().connect().call("sage.stats")["agents"]
    [skill] = stats["skills"]
    assert (stats["agentId"], skill["outcomes"], stats["timedOutcomes"]) == ("baro", 3, 3)
    assert skill["learned"] < skill["declared"]
    assert stats["cost"] < stats["quotedCost"]
    assert stats["latencyMs"] < stats["quotedLatencyMs"]


def test_a_run_that_ends_while_the_daemon_is_down_teaches_once(sidecar, runs, baro):
    baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    until(lambda: baro.reached("S3"))
    sidecar.kill()
    baro.release("S3")
    until(lambda: not baro.survivors())
    sidecar.start()
    runs.wait(run_id)
    sidecar.kill()
    assert counts(sidecar.start().connect()) == {("baro", "code"): 1}


def test_a_routed_step_that_the_caller_gave_to_baro_counts_once(runs):
    """A run from before the route did none of its work."""
    client, work = runs.sidecar.connect(), task(step("api"), step("notes", "writing", ["api"]))
    config = catalog(lane("baro"), agent("writer", {"writing": 0.9}))
    route_id = route(client, task=work, config=config)
    runs.wait(runs.start())
    client.call("sage.report", routeId=route_id, outcome=True)
    assert counts(client) == {("baro", "code"): 1, ("writer", "writing"): 1}
    teach(client, task=work, config=config)
    assert counts(client) == {("baro", "code"): 2, ("writer", "writing"): 2}


def test_a_run_that_was_never_judged_says_nothing_about_skill(sidecar, runs, baro):
    baro.script(Scenario(hold=["planning"]))
    run_id = runs.start()
    until(lambda: baro.reached("planning"))
    runs.call("run.cancel", runId=run_id)
    assert runs.outcome(runs.start(timeoutMs=50))["classification"] == "limit_reached"
    assert runs.outcome(runs.start(setup="false"))["classification"] == "setup_failed"
    assert runs.call("sage.stats")["agents"] == []
    baro.script(Scenario(ending="unverified"))
    runs.wait(runs.start())
    [stats] = runs.call("sage.stats")["agents"]
    assert stats["latencyMs"] < stats["quotedLatencyMs"]
    assert stats["skills"][0]["learned"] == pytest.approx(stats["skills"][0]["declared"], abs=0.01)


def test_the_expected_duration_comes_from_completed_runs(sidecar, runs):
    first = runs.wait(runs.start())
    assert first["expectedMs"] is None
    sidecar.kill()
    sidecar.start()
    assert runs.wait(runs.start())["expectedMs"] == first["outcome"]["activeMs"]


def test_each_backend_is_learned_about_apart_even_with_no_lanes_declared(runs):
    for name in ("codex", "claude", "codex"):
        assert runs.wait(runs.start(args=["--llm", name]))["lane"] == name
    assert counts(runs.sidecar.connect()) == {("codex", "code"): 2, ("claude", "code"): 1}


def test_a_run_whose_repository_was_deleted_does_not_count_against_its_lane(runs):
    runs.call("queue.pause")
    run_id = runs.queue()
    shutil.rmtree(runs.repo)
    runs.call("queue.resume")
    outcome = runs.outcome(run_id)
    assert outcome["classification"] == "setup_failed"
    assert "moved or deleted" in outcome["reason"]
    assert runs.call("sage.stats")["revision"] == 0


@pytest.mark.parametrize(
    ("check", "base_is_broken"),
    [("test ! -e broken", False), ("sh ./broken", False), ("false", True), ("no-such-tool", True)],
)
def test_a_failed_check_teaches_unless_the_base_fails_it_too(runs, check, base_is_broken):
    runs.baro.script(Scenario(stories=[Story("S1", "Break it", files={"broken": "exit 1"})]))
    outcome = runs.outcome(runs.start(check=check))
    assert outcome["classification"] == "verification_failed"
    assert ("The base fails" in outcome["reason"]) == base_is_broken
    assert counts(runs.sidecar.connect()) == ({} if base_is_broken else {("baro", "code"): 1})


def test_a_pass_that_the_user_finds_wrong_becomes_a_failure_once(runs):
    first, _ = (runs.wait(runs.queue())["runId"] for _ in range(2))
    for _ in range(2):
        runs.call("run.discard", runId=first, wrong=True)
    [report] = runs.call("lane.list")["lanes"]
    assert (report["attempts"], report["passRate"]) == (2, 0.5)
    assert runs.call("usage.get")["total"]["solved"] == 1
