"""Lanes, limits and reboots, in the words and with the habits of each baro."""

import time

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.real_baro.plans import CHAIN, ONE
from tests.support.baros import on_baros
from tests.support.repository import git
from tests.support.runs import Runs
from tests.support.waiting import until

LANES = {name: {"args": ["--llm", name]} for name in ("claude", "codex")}
LIMIT = "You've hit your limit · resets 3am"


@pytest.fixture
def configured(sidecar, project, any_baro):
    def start(**settings):
        sidecar.configure(**settings)
        return Runs(sidecar.start(), project, any_baro)

    return start


def lane_reports(runs):
    return {lane["name"]: lane for lane in runs.call("lane.list")["lanes"]}


def tried(run):
    return [
        (attempt["lane"], attempt["providerFault"] or attempt["classification"])
        for attempt in run["attempts"]
    ]


@on_baros("0.91", "real")
def test_a_lanes_flag_replaces_the_configured_one(configured, any_baro):
    runs = configured(args=["--llm", "codex", "--parallel", "2"], lanes=LANES)
    any_baro.script(Scenario(stories=ONE))
    run = runs.wait(runs.start(lane="claude"))
    [record] = any_baro.runs()
    assert tried(run) == [("claude", "succeeded")]
    assert ("codex" in record.argv, "--parallel" in record.argv) == (False, True)
    assert run["usage"]["costUsd"] > 0


@on_baros("newer", "real")
def test_one_limit_pauses_its_lane_and_every_goal_goes_on_in_the_other(configured, any_baro, project):
    runs = configured(lanes=LANES, maxRuns=1)
    until_tomorrow = f"API Error: 429 Claude AI usage limit reached|{int(time.time()) + 86400}"
    limited = [*ONE, Story("S2", "Add two", ["S1"], limit=until_tomorrow)]
    any_baro.script([Scenario(stories=limited), Scenario(stories=CHAIN)])
    first, *others = [runs.wait(run_id) for run_id in [runs.queue(f"Goal {n}") for n in range(4)]]

    [(paused, fault), (other, verdict)] = tried(first)
    assert (fault, verdict, {paused, other}) == ("rate_limit", "succeeded", set(LANES))
    assert [tried(run) for run in others] == [[(other, "succeeded")]] * 3
    assert [record.stories_done for record in any_baro.runs() if "Goal 0" in record.goal] == [["S1"], ["S2"]]
    assert len(git(project, "diff", "--name-only", "main", first["outcome"]["branch"]).split()) == 2
    assert lane_reports(runs)[paused]["passRate"] is None


@on_baros("0.91", "real")
@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize(
    "scenario",
    [Scenario(intake_error=LIMIT), Scenario(stories=[Story("S1", "Add one", agent_error=LIMIT)])],
    ids=["at intake", "in a story"],
)
def test_a_limit_holds_the_run_until_its_reset_and_teaches_nothing(configured, any_baro, lane, scenario):
    runs = configured(lanes={lane: LANES[lane]})
    any_baro.script([scenario, Scenario(stories=ONE)])
    run_id = runs.queue()
    run = runs.until(run_id, lambda run: run["hold"] or run["outcome"])
    assert (tried(run), run["hold"]["reason"]) == ([(lane, "rate_limit")], "rate_limit")
    assert time.localtime(run["hold"]["until"] / 1000)[3:5] == (3, 0)
    assert lane_reports(runs)[lane]["passRate"] is None
    runs.call("queue.resume")
    assert runs.outcome(run_id)["classification"] == "succeeded"


@on_baros("0.91", "real")
def test_a_lost_login_says_what_to_do(any_runs, any_baro):
    any_baro.script(Scenario(ending="not_logged_in"))
    outcome = any_runs.outcome(any_runs.start())
    assert (outcome["providerFault"], outcome["nextAction"]) == ("login", "log_in")


def test_after_a_reboot_merged_stories_are_not_paid_for_again_and_the_queue_goes_on(
    configured, any_baro, project
):
    runs = configured(maxRuns=1)
    any_baro.script(
        [Scenario(stories=CHAIN, hold=["S2"]), Scenario(stories=CHAIN)], when={"Later": Scenario(stories=ONE)}
    )
    cut_short, queued = runs.queue("Add both"), runs.queue("Later")
    until(lambda: any_baro.reached("S2"))
    runs.sidecar.reboot()
    until(lambda: not any_baro.survivors())
    runs.sidecar.start()

    run = runs.wait(cut_short)
    assert [verdict for _, verdict in tried(run)] == ["interrupted", "succeeded"]
    assert [record.stories_done for record in any_baro.runs() if "both" in record.goal] == [["S1"], ["S2"]]
    assert len(git(project, "diff", "--name-only", "main", run["outcome"]["branch"]).split()) == 2
    assert (run["progress"], runs.outcome(queued)["classification"]) == (
        {"completed": 2, "total": 2},
        "succeeded",
    )
