"""Usage limits, logins, pauses and reboots: the queue waits, says why, and goes on."""

import json
import time
from collections import Counter

import psutil
import pytest

from dsh_sidecar.keeper import contract
from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.repository import git, make_repository
from tests.support.sidecar import RpcError
from tests.support.waiting import until

SECRET = "sk-live-4f9a7c21d8e3b6054a1f"
ONE = Scenario(stories=[Story("S1", "Add the helper")])


def limit_for(seconds):
    return f"Claude AI usage limit reached|{int(time.time()) + seconds}"


def chain(**last):
    return [Story("S1", "Add one"), Story("S2", "Add two", ["S1"]), Story("S3", "Add three", ["S2"], **last)]


def held(runs, run_id, reason):
    return runs.until(run_id, lambda run: run["hold"] and run["hold"]["reason"] == reason)


def listen(runs, tmp_path, **settings):
    """Returns a function that gives the events that `notify` has heard."""
    log = tmp_path / "events"
    log.touch()
    runs.sidecar.configure(notify=["sh", "-c", f'echo "$DSH_SIDECAR_EVENT" >> {log}'], **settings)
    return lambda: Counter(log.read_text().split())


def test_after_a_limit_the_run_goes_on_in_another_lane_from_what_had_merged(two_lanes):
    runs = two_lanes
    runs.baro.script([Scenario(stories=chain(limit=limit_for(3600))), Scenario(stories=chain())])
    run = runs.wait(runs.start())
    first, second = runs.baro.runs()
    assert (first.stories_done, second.stories_done) == (["S1", "S2"], ["S3"])
    assert (run["outcome"]["storiesCompleted"], run["review"]) == (3, "landed")
    assert all((runs.repo / name).exists() for name in first.files + second.files)
    states = {lane["name"]: lane["state"] for lane in runs.call("lane.list")["lanes"]}
    assert states == {run["attempts"][0]["lane"]: "paused", run["lane"]: "ready"}


def test_with_no_other_lane_the_queue_waits_for_the_reset_and_one_run_tries_first(runs):
    runs.sidecar.configure(maxRuns=1)
    words = limit_for(8)
    runs.baro.script([Scenario(intake_error=words), Scenario(hold=["S1"])])
    ids = [runs.queue() for _ in range(3)]
    run = held(runs, ids[0], "rate_limit")
    assert (run["state"], run["hold"]["until"]) == ("queued", int(words.partition("|")[2]) * 1000)
    runs.sidecar.configure(maxRuns=4)
    runs.sidecar.kill()
    runs.sidecar.start()
    until(lambda: runs.baro.reached("S1"))
    assert runs.baro.runs()[1].started_at >= run["hold"]["until"] / 1000
    assert [runs.get(run_id)["state"] for run_id in ids] == ["running", "queued", "queued"]
    runs.baro.release("S1")
    assert [runs.outcome(run_id)["classification"] for run_id in ids] == ["succeeded"] * 3
    [report] = runs.call("lane.list")["lanes"]
    assert (report["state"], report["attempts"], report["passRate"]) == ("ready", 3, 1)


@pytest.mark.parametrize("params", [{}, {"origin": {"background": True}, "autoContinue": False}])
def test_a_run_that_cannot_wait_ends_with_the_reset_time_and_a_retry_goes_on(runs, params):
    runs.baro.script([Scenario(stories=chain(limit=limit_for(3600))), Scenario(stories=chain())])
    run = runs.wait(runs.start(**params))
    assert (run["outcome"]["providerFault"], run["outcome"]["nextAction"]) == ("rate_limit", "retry_later")
    assert "The limit resets on" in run["outcome"]["nextStep"]
    assert [each["runId"] for each in runs.call("run.list", failed=True)["runs"]] == [run["runId"]]
    again = runs.wait(runs.call("run.retry", runId=run["runId"])["runId"])
    assert (runs.baro.runs()[1].stories_done, len(again["outcome"]["files"])) == (["S3"], 3)
    assert runs.get(run["runId"])["followedBy"] == again["runId"]
    assert runs.call("run.list", failed=True)["runs"] == []


def test_a_fresh_retry_starts_from_the_base(runs):
    runs.baro.script([Scenario(stories=chain(limit=limit_for(3600))), Scenario(stories=chain())])
    run_id = runs.wait(runs.start())["runId"]
    runs.wait(runs.call("run.retry", runId=run_id, fresh=True)["runId"])
    assert runs.baro.runs()[1].stories_done == ["S1", "S2", "S3"]
    assert runs.get(run_id)["review"] == "pending"


def test_a_lost_login_holds_the_queue_tells_a_person_once_and_resume_takes_a_new_key(runs, tmp_path):
    heard = listen(runs, tmp_path, maxRuns=1)
    runs.baro.script([Scenario(ending="not_logged_in"), ONE])
    ids = [runs.queue(env={"API_KEY": SECRET}) for _ in range(3)]
    assert [held(runs, run_id, "login")["hold"]["until"] for run_id in ids] == [None] * 3
    runs.call("queue.resume", env={"API_KEY": "the-new-key-123"})
    assert [runs.outcome(run_id)["classification"] for run_id in ids] == ["succeeded"] * 3
    assert runs.baro.runs()[-1].env["API_KEY"] == "the-new-key-123"
    until(lambda: heard().total() == 5)
    assert heard() == {"held": 1, "finished": 3, "drained": 1}


def test_a_queue_that_lacked_a_withheld_key_names_it_and_takes_it_once_it_is_passed(runs):
    runs.baro.script([Scenario(ending="not_logged_in"), ONE])
    shell = {"ANTHROPIC_API_KEY": SECRET, "OTHER_KEY": "for-something-else"}
    started = runs.sidecar.cli(
        "run", "--detach", "--command", runs.baro.command, "Go", cwd=runs.repo, env=shell
    )
    run_id = started.stdout.strip()
    assert "did not get ANTHROPIC_API_KEY" in held(runs, run_id, "login")["hold"]["text"]
    runs.sidecar.configure(passEnv=["ANTHROPIC_*"])
    runs.sidecar.cli("resume", env=shell)
    assert runs.outcome(run_id)["classification"] == "succeeded"
    assert {name: runs.baro.runs()[-1].env.get(name) for name in shell} == {
        "ANTHROPIC_API_KEY": SECRET,
        "OTHER_KEY": None,
    }


def test_a_paused_queue_stays_paused_through_a_restart_and_a_held_run_can_be_cancelled(runs):
    runs.call("queue.pause")
    kept, dropped = runs.queue(), runs.queue()
    runs.sidecar.reboot()
    runs.sidecar.start()
    assert runs.get(kept)["hold"]["reason"] == "paused"
    assert runs.call("run.cancel", runId=dropped)["outcome"]["classification"] == "cancelled"
    assert runs.outcome(runs.start())["classification"] == "succeeded"
    runs.call("queue.resume", env={"API_KEY": SECRET})
    assert runs.outcome(kept)["classification"] == "succeeded"
    assert "API_KEY" not in runs.baro.runs()[-1].env


def test_queued_runs_need_no_process_of_their_own(runs):
    runs.call("queue.pause")
    for _ in range(10):
        runs.queue(env={"API_KEY": SECRET})
    assert [child.pid for child in psutil.Process(runs.sidecar.pid).children()] == runs.sidecar.standby_pids()


def test_after_a_reboot_a_run_goes_on_but_one_with_a_credential_waits_for_it(runs):
    runs.sidecar.configure(maxRuns=1)
    runs.baro.script([Scenario(stories=chain(), hold=["S3"]), Scenario(stories=chain())])
    cut, keyed, plain = runs.queue(), runs.queue(env={"API_KEY": SECRET}), runs.queue()
    until(lambda: runs.baro.reached("S3"))
    runs.sidecar.reboot()
    runs.sidecar.start()
    assert [each["classification"] for each in runs.wait(cut)["attempts"]] == ["interrupted", "succeeded"]
    assert runs.outcome(plain)["classification"] == "succeeded"
    assert sorted(record.stories_done for record in runs.baro.runs()[1:]) == [["S1", "S2", "S3"], ["S3"]]
    assert held(runs, keyed, "credentials")["hold"]["names"] == ["API_KEY"]
    assert runs.sidecar.cli("resume", env={"API_KEY": SECRET}).returncode == 0
    assert runs.outcome(keyed)["classification"] == "succeeded"
    assert runs.baro.runs()[-1].env["API_KEY"] == SECRET


def test_a_merge_whose_line_a_power_cut_took_is_not_done_again(runs):
    runs.baro.script([Scenario(stories=chain(), hold=["S3"]), Scenario(stories=chain())])
    run_id = runs.queue()
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    runs.sidecar.reboot()
    stream = runs.sidecar.state / "runs" / run_id / contract.STREAM
    first_merge = stream.read_text().index('"story_merged"')
    stream.write_text(stream.read_text()[:first_merge])
    runs.sidecar.start()
    assert len(runs.outcome(run_id)["files"]) == 3
    assert runs.baro.runs()[-1].stories_done == ["S3"]


def test_an_attended_run_ends_with_the_boot_that_it_was_started_in(runs):
    runs.sidecar.configure(maxRuns=1)
    runs.baro.script(Scenario(hold=["S3"]))
    ids = runs.start(), runs.start()
    until(lambda: runs.baro.reached("S3"))
    runs.sidecar.reboot()
    for run_id in ids:
        request = runs.sidecar.state / "runs" / run_id / "request.json"
        request.write_text(json.dumps(json.loads(request.read_text()) | {"bootId": "an earlier boot"}))
    for file in runs.sidecar.state.glob("sidecar.db*"):
        file.unlink()
    runs.sidecar.start()
    outcomes = [runs.outcome(run_id) for run_id in ids]
    assert [(each["classification"], each["storiesCompleted"]) for each in outcomes] == [
        ("interrupted", 2),
        ("interrupted", 0),
    ]
    with pytest.raises(RpcError, match="--force"):
        runs.call("run.land", runId=ids[0])


def test_a_night_of_limits_failures_a_crash_and_a_reboot_ends_with_all_the_work_done(two_lanes, tmp_path):
    runs, repos = two_lanes, [two_lanes.repo, make_repository(tmp_path / "second")]
    passes, fails = Scenario(stories=chain()), Scenario(stories=chain(), ending="verification_failed")
    resets = {"codex": limit_for(12), "claude": limit_for(14)}
    runs.baro.script(
        passes,
        when={
            "<cut>": [Scenario(stories=chain(), hold=["S3"]), passes],
            "codex": [Scenario(stories=chain(limit=resets["codex"])), *[fails, passes, passes] * 4],
            "claude": [Scenario(stories=chain(limit=resets["claude"])), passes],
        },
    )
    runs.configure(maxRuns=3)
    runs.call("queue.pause")
    ids = [runs.queue(f"Goal {n} {'<cut>' * (n == 7)}", cwd=str(repos[n % 2])) for n in range(12)]
    runs.call("queue.resume")
    until(lambda: len(runs.baro.runs()) >= 4)
    runs.sidecar.kill(comes_back=True)
    until(lambda: any("<cut>" in record.goal for record in runs.baro.reached("S3")), 120)
    runs.sidecar.reboot()
    runs.sidecar.start()

    finished = [runs.wait(run_id) for run_id in ids]
    assert {(run["outcome"]["stopReason"], run["review"]) for run in finished} == {("completed", "pending")}
    attempts = [attempt for run in finished for attempt in run["attempts"]]
    assert "interrupted" in {attempt["classification"] for attempt in attempts}
    for lane, words in resets.items():
        [refused] = [each for each in attempts if each["lane"] == lane and each["providerFault"]]
        pause = range(refused["finishedAt"], int(words.partition("|")[2]) * 1000)
        assert not [each for each in attempts if each["lane"] == lane and each["startedAt"] in pause]
    for run in finished:
        # Each time a story is done, it leaves a file. S0 checks a run that was cut after its last merge.
        done = sorted(file["path"].split("-")[1] for file in run["outcome"]["files"])
        assert [story for story in done if story != "s0"] == ["s1", "s2", "s3"]
    assert [git(repo, "rev-list", "--count", "main") for repo in repos] == ["1", "1"]
    assert not list(runs.sidecar.state.glob("workspaces/*"))
