"""Several attempts within one run: one id, one card and one budget."""

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import add_remote
from tests.support.repository import git
from tests.support.sidecar import RpcError

ONE = [Story("S1", "Add the helper")]
FAILS, PASSES = Scenario(ending="verification_failed", stories=ONE), Scenario(stories=ONE)


def endings(run):
    return [attempt["classification"] for attempt in run["attempts"]]


def test_failed_work_is_tried_again_from_the_base_in_another_lane(two_lanes):
    runs, base = two_lanes, git(two_lanes.repo, "rev-parse", "HEAD")
    runs.baro.script([FAILS, PASSES])
    run = runs.wait(runs.queue())
    first, second = runs.baro.runs()
    assert endings(run) == ["verification_failed", "succeeded"]
    assert {attempt["lane"] for attempt in run["attempts"]} == {"codex", "claude"}
    assert (first.start_commit, second.start_commit, second.goal) == (base, base, first.goal)
    assert [file["path"] for file in run["outcome"]["files"]] == second.files
    assert run["usage"]["costUsd"] == pytest.approx(sum(attempt["costUsd"] for attempt in run["attempts"]))
    assert f"Lane: {run['lane']} was the only lane left." in run["outcome"]["text"]
    assert [each["seq"] for each in run["milestones"]] == list(range(1, len(run["milestones"]) + 1))
    assert git(runs.repo, "branch", "--format=%(refname:short)").split() == [run["outcome"]["branch"], "main"]
    assert git(runs.repo, "log", "--all", "--format=%h", "--", *first.files)


@pytest.mark.parametrize("params", [{"maxAttempts": 1}, {"lane": "claude"}, {"localOnly": False}])
def test_one_attempt_is_all_when_so_asked_or_once_it_has_pushed(two_lanes, params):
    add_remote(two_lanes.repo)
    two_lanes.baro.script([FAILS, PASSES])
    assert endings(two_lanes.wait(two_lanes.queue(**params))) == ["verification_failed"]


def test_an_unknown_lane_lists_the_known_ones(two_lanes):
    for method, params in (("run.start", two_lanes.params()), ("queue.pause", {})):
        with pytest.raises(RpcError, match="The lanes are: codex, claude"):
            two_lanes.call(method, lane="codx", **params)


def test_the_cost_limit_covers_all_attempts(two_lanes):
    dear = Scenario(ending="verification_failed", stories=ONE, cost_usd=1)
    two_lanes.baro.script([dear, Scenario(stories=ONE, cost_usd=1, hold=["S1"])])
    run = two_lanes.wait(two_lanes.queue(maxCostUsd=2.5))
    assert endings(run) == ["verification_failed", "limit_reached"]
    assert run["usage"]["costUsd"] <= 4


def test_a_lane_with_a_bad_flag_gives_way_and_is_not_counted_as_an_attempt_at_the_work(two_lanes):
    runs = two_lanes
    runs.configure(lanes={"broken": {"args": ["--no-such-flag"]}, "sound": {}}, maxAttempts=1)
    finished = [runs.wait(runs.queue()) for _ in range(4)]
    assert {run["outcome"]["classification"] for run in finished} == {"succeeded"}
    assert [attempt["lane"] for attempt in finished[-1]["attempts"]] == ["sound"]


@pytest.mark.parametrize(
    ("bad", "cap"),
    [(Scenario(stories=ONE, cost_usd=3, hold=["S1"]), 2), (Scenario(stories=ONE, ending="unverified"), None)],
    ids=["always at the cap", "never a verdict"],
)
def test_a_lane_that_never_solves_a_goal_loses_its_turn(two_lanes, bad, cap):
    two_lanes.baro.script(Scenario(stories=ONE, cost_usd=0.5), when={"codex": bad})
    chosen = [two_lanes.wait(two_lanes.queue(maxCostUsd=cap))["lane"] for _ in range(8)]
    assert chosen[4:] == ["claude"] * 4


def test_a_lane_that_reports_no_cost_is_priced_from_its_tokens_or_said_to_have_none(two_lanes):
    runs = two_lanes
    runs.configure(lanes={"priced": {"tokenPrices": {"input": 1000, "output": 1000}}, "bare": {}})
    runs.baro.script([Scenario(cost_usd=None, hold=["S3"]), Scenario(cost_usd=None)])
    priced, bare = (runs.wait(runs.queue(lane=lane, maxCostUsd=1)) for lane in ("priced", "bare"))
    assert (endings(priced), priced["attempts"][0]["costSource"]) == (["limit_reached"], "priced")
    assert "`maxCostUsd` cannot stop it" in bare["outcome"]["text"]
    rows = {row["key"]: row for row in runs.call("usage.get", by="lane")["rows"]}
    assert rows["priced"]["pricedUsd"] == priced["usage"]["costUsd"] >= 1
    assert (rows["bare"]["unknownCostRuns"], rows["bare"]["costPerSolvedUsd"]) == (1, None)


def test_a_lane_takes_no_more_runs_than_its_own_limit(two_lanes):
    runs = two_lanes
    runs.configure(lanes={"small": {"maxRuns": 1}, "large": {"maxRuns": 2}})
    runs.baro.script(Scenario(hold=["intake"]))
    ids = [runs.queue() for _ in range(4)]
    assert sorted(str(runs.get(run_id)["lane"]) for run_id in ids) == ["None", "large", "large", "small"]


def test_retrying_a_failed_chain_keeps_each_goal_after_the_one_that_it_needs(runs):
    runs.baro.script([FAILS, PASSES])
    first = runs.queue("First")
    assert runs.outcome(runs.queue("Second", after=first))["classification"] == "not_started"
    assert runs.sidecar.cli("retry", "--failed").returncode == 0
    second, first = (runs.wait(run["runId"]) for run in runs.call("run.list", limit=2)["runs"])
    assert (second["goal"], second["outcome"]["classification"]) == ("Second", "succeeded")
    assert second["base"]["commit"] == git(runs.repo, "rev-parse", first["outcome"]["branch"])


def test_a_pass_that_changed_nothing_does_not_land_the_failed_work_before_it(two_lanes):
    runs, base = two_lanes, git(two_lanes.repo, "rev-parse", "HEAD")
    runs.configure(
        lanes={"first": {}, "idle": {"command": runs.program("emit(**DONE)")}}, command=runs.baro.command
    )
    runs.baro.script(FAILS)
    run = runs.wait(runs.start(command=None))
    assert endings(run) == ["verification_failed", "succeeded"]
    assert (run["review"], run["outcome"]["files"], git(runs.repo, "rev-parse", "HEAD")) == (None, [], base)
