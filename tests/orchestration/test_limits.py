"""An orchestration's budget and deadline hold for its runs, with the daemon or without it."""

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.sage import agent, catalog, lane, statuses, step, task
from tests.support.waiting import until

# Each story costs as much as the planner, and the last is never let go.
SPENDER = Scenario(
    stories=[Story(f"S{n}", f"Part {n}", [f"S{n - 1}"] if n else []) for n in range(8)],
    hold=["intake", "S7"],
    cost_usd=1,
)
LEFT, RIGHT = lane("left", {"left": 0.9}), lane("right", {"right": 0.9})
SIDE_BY_SIDE = [step("left", "left"), step("right", "right")]


def verdicts(client, result):
    runs = [
        client.call("run.get", runId=each["runId"])
        for each in result["requirementResults"]
        if "runId" in each
    ]
    return [run["outcome"]["classification"] for run in runs]


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_runs_side_by_side_cannot_pass_the_budget_between_them(sidecar, client, baro, for_baro, is_daemon_up):
    baro.script(SPENDER)
    params = {
        "task": task(*SIDE_BY_SIDE, budget=6),
        "config": catalog(LEFT, RIGHT),
        "requestId": "mine",
    } | for_baro
    client.send("sage.orchestrate", **params)
    until(lambda: len(baro.reached("intake")) == 2)
    if not is_daemon_up:
        sidecar.kill()
    baro.release("intake")
    until(lambda: not baro.survivors())
    client = sidecar.start().connect()
    result = client.call("sage.orchestrate", **params)
    assert (result["status"], result["cause"]) == ("failed", "budget")
    assert verdicts(client, result) == ["limit_reached"] * 2
    # A story may have been started, and booked, as each run was being stopped.
    assert 6 <= result["outcome"]["actualCost"] <= 8


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_a_run_is_stopped_at_the_deadline(sidecar, client, baro, for_baro, is_daemon_up):
    baro.script(Scenario(hold=["intake"]))
    steps = [step("first"), step("second", after=["first"])]
    config = catalog(lane("one", latencyMs=10))
    params = {"task": task(*steps, deadlineMs=10_000), "config": config, "requestId": "mine"} | for_baro
    client.send("sage.orchestrate", **params)
    until(lambda: baro.reached("intake"))
    if not is_daemon_up:
        sidecar.kill()
    until(lambda: not baro.survivors())
    client = sidecar.start().connect()
    result = client.call("sage.orchestrate", **params)
    assert (result["status"], result["cause"]) == ("failed", "deadline")
    assert (verdicts(client, result), len(baro.runs())) == (["limit_reached"], 1)
    assert all("deadline" in each["error"] for each in result["requirementResults"])


def test_a_run_with_nothing_beside_it_may_spend_all_that_is_left(client, baro, for_baro):
    baro.script(Scenario(cost_usd=0.01), when={"Do the first.": Scenario(cost_usd=0.2)})
    steps = [step("first", "left"), step("second", "right", ["first"])]
    result = client.call(
        "sage.orchestrate", task=task(*steps, budget=1), config=catalog(LEFT, RIGHT), **for_baro
    )
    assert (result["status"], result["outcome"]["actualCost"]) == ("completed", pytest.approx(0.84))


def test_a_run_that_spends_its_share_leaves_the_step_beside_it_to_finish(orchestrate, client, baro, for_baro):
    baro.script(SPENDER)
    baro.release("intake")
    config = catalog(LEFT, agent("writer", {"right": 0.9}))
    shim = orchestrate(task=task(*SIDE_BY_SIDE, budget=6), config=config, **for_baro)
    child = shim.child()
    until(
        lambda: (
            client.call("sage.get", requestId="call-1")["requirements"][0]["errorCode"] == "SAGE_SHARE_SPENT"
        )
    )
    shim.complete(child)
    result = shim.ended()
    assert (result["status"], result["cause"]) == ("failed", "budget")
    assert statuses(result) == {"left": ("left", "failed"), "right": ("writer", "completed")}


def test_a_run_is_stopped_when_a_child_spends_the_budget(orchestrate, client, baro, for_baro):
    baro.script(Scenario(hold=["intake"]))
    config = catalog(LEFT, agent("writer", {"right": 0.9}, tokenPrices={"input": 1, "output": 1}))
    shim = orchestrate(task=task(*SIDE_BY_SIDE, budget=1), config=config, **for_baro)
    child = shim.child()
    until(lambda: baro.reached("intake"))
    client.call("sage.usage", childKey=child["childKey"], usage={"inputTokens": 2_000_000})
    shim.obey_stop(child)
    result = shim.ended()
    assert (result["cause"], verdicts(client, result), baro.survivors()) == ("budget", ["limit_reached"], [])


def test_a_lower_limit_in_the_config_still_holds(sidecar, client, baro, for_baro):
    sidecar.configure(maxCostUsd=1.5)
    baro.script(SPENDER)
    baro.release("intake")
    result = client.call("sage.orchestrate", task=task(budget=100), config=catalog(lane("one")), **for_baro)
    assert (result["cause"], result["requirementResults"][0]["errorCode"]) == ("no_plan", "LIMIT_REACHED")
