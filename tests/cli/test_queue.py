"""`pause`, `resume` and `retry`, and what `stop` and `uninstall` leave of a queue."""

import shutil

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.waiting import until

KEY = {"API_KEY": "sk-of-this-shell-4f9a7c21"}
ONE = [Story("S1", "Do it")]


@pytest.fixture(autouse=True)
def short_runs(baro):
    baro.script(Scenario(stories=ONE))


def test_a_paused_lane_holds_its_runs_and_says_so_once(runs, cli):
    runs.sidecar.configure(lanes={"a": {}, "b": {}})
    cli("pause", "--lane", "a")
    held = [runs.queue(lane="a") for _ in range(2)]

    assert runs.outcome(runs.queue())["classification"] == "succeeded"
    assert cli("status").stdout.count("is paused") == 1
    assert "still held" in cli("resume", "--lane", "b").stdout
    cli("resume", "--lane", "a")
    assert [runs.wait(run_id)["lane"] for run_id in held] == ["a", "a"]


def test_retry_failed_takes_each_failure_once_and_detaches(runs, cli):
    runs.sidecar.configure(lanes={"a": {}, "b": {}})
    runs.baro.script([Scenario(ending="planning_failed")] * 2 + [Scenario(stories=ONE)])
    failed = [runs.wait(runs.start(goal, lane="a", env=KEY))["runId"] for goal in ("One", "Two")]
    runs.wait(runs.start("Sound"))

    assert "2 older failures" in cli("retry", "--failed", "--since", "0").stderr
    assert "API_KEY" in cli("retry", failed[0], code=2).stderr
    again = [runs.wait(run_id) for run_id in cli("retry", "--failed", "--lane", "b", env=KEY).stdout.split()]

    assert [(run["goal"], run["lane"], run["review"]) for run in again] == [
        (goal, "b", "pending") for goal in ("One", "Two")
    ]
    assert "No failed run" in cli("retry", "--failed").stderr


@pytest.mark.parametrize(("options", "goes_on"), [([], True), (["--fresh"], False)])
def test_a_watched_retry_lands_and_goes_on_from_what_had_merged(runs, cli, options, goes_on):
    stories = [Story("S1", "First"), Story("S2", "Second", ["S1"])]
    runs.baro.script([Scenario(stories=stories, hold=["S2"]), Scenario(stories=stories)])
    run_id = runs.queue()
    until(lambda: runs.baro.reached("S2"))
    cli("cancel", run_id)

    assert cli.json("retry", run_id, *options)["review"] == "landed"
    assert ("already merged" in runs.baro.runs()[-1].goal) == goes_on


def test_stop_names_the_queued_runs_which_go_on_with_their_credentials(runs, cli):
    cli("pause")
    run_id = runs.queue(env=KEY)

    said = cli("stop").stdout

    assert ("Queued runs (1)" in said, run_id in said, "kept for an hour" in said) == (True, True, True)
    cli("resume")
    cli("wait", run_id)
    assert runs.baro.runs()[0].env["API_KEY"] == KEY["API_KEY"]


def test_uninstall_forgets_credentials_at_once_and_cancels_nothing(runs, cli):
    cli("pause")
    run_id = runs.queue(env=KEY)
    assert runs.sidecar.standby_pids()

    said = cli("uninstall").stdout

    assert (run_id in said, "Nothing was cancelled" in said) == (True, True)
    until(lambda: not runs.sidecar.standby_pids())
    assert f"{run_id} is still held: It needs API_KEY" in cli("resume").stdout
    cli("resume", "--env", "API_KEY", env=KEY)
    cli("wait", run_id)


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_a_run_can_be_cancelled_when_the_runtime_folder_is_gone_for_good(runs, cli, is_daemon_up):
    runs.baro.script(Scenario(hold=["intake"]))
    run_id = runs.start()
    until(lambda: runs.baro.reached("intake"))
    if not is_daemon_up:
        runs.sidecar.kill()
    shutil.rmtree(runs.sidecar.root / "run")
    (runs.sidecar.root / "run").touch()

    assert "was cancelled" in cli("cancel", run_id).stdout
    assert runs.baro.survivors() == []
