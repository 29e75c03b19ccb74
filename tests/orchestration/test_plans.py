"""Running a plan, with a test client in the shim's place."""

import json

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sage import (
    MARKER,
    agent,
    catalog,
    counts,
    files_holding,
    journal,
    lane,
    learned,
    refusal,
    statuses,
    step,
    task,
)
from tests.support.waiting import until

PRICES = {"input": 1, "output": 10, "cacheRead": 0.1}
CODERS = catalog(agent("ada", {"code": 0.95}, tokenPrices=PRICES), agent("bo", {"code": 0.7}))
CHAIN = task(step("first"), step("second", after=["first"]), step("third", after=["second"]))


def test_nothing_starts_unless_auto_orchestrate_is_on(orchestrate):
    planned = orchestrate(task=task(), config=CODERS | {"autoOrchestrate": False}).ended()
    assert (planned["status"], planned["decision"]["assignments"]) == ("planned", {"work": "ada"})
    assert orchestrate(routeId=planned["routeId"]).ended() == planned
    shim = orchestrate(routeId=planned["routeId"], config=CODERS, requestId="call-2")
    shim.complete(shim.child())
    assert shim.ended()["status"] == "completed"


def test_a_task_that_the_caller_does_best_goes_back_to_it(orchestrate, client):
    result = orchestrate(task=task(step("talk", "chat")), config=CODERS, sessionId="s1").ended()
    assert (result["status"], result["continuation"]) == ("self", {"mode": "self", "agentId": "s1"})
    assert client.call("sage.report", routeId=result["routeId"], outcome=True) == {"revision": 1}


def test_a_diamond_runs_across_children_and_baro(sidecar, orchestrate, client, baro, for_baro):
    config = catalog(
        agent("planner", {"plan": 0.9}, provider="p1", model="m1", persona="Be brief."),
        agent("writer", {"docs": 0.9}, subagentProvider="fork", toolFilter={"deny": ["bash"]}),
        lane("codex", args=["--llm", "codex"], env={"LANE_KEY": "sk-1029384756"}),
        maxDelegationDepth=2,
    )
    steps = [step("top", "plan"), step("left", "docs", ["top"]), step("right", "code", ["top"])]
    baro.script(Scenario(hold=["S1"]))
    shim = orchestrate(
        task=task(*steps, step("end", "plan", ["left", "right"])), config=config, withEvents=True, **for_baro
    )
    top = shim.child()
    assert (top["provider"], top["model"], top["persona"], top["maxDepth"]) == ("p1", "m1", "Be brief.", 2)
    assert (top["subagentProvider"], top["requestId"], "toolFilter" in top) == ("spawn", "call-1", False)
    assert MARKER in top["prompt"]
    assert "Do the top." in top["prompt"]
    shim.complete(top, "The plan is okapi-22.\x1b[31m")
    left = shim.child()
    assert (left["subagentProvider"], left["toolFilter"]) == ("fork", {"deny": ["bash"]})
    [record] = until(lambda: baro.reached("S1"))
    assert all("okapi-22" in text for text in (left["prompt"], record.goal))
    assert record.env["LANE_KEY"] == "sk-1029384756"
    assert files_holding(sidecar.state, "sk-1029384756") == []
    [view] = client.call("sage.list", live=True)["orchestrations"]
    assert [each["status"] for each in view["requirements"]] == ["completed", "running", "running", "pending"]
    run = client.call("run.get", runId=view["requirements"][2]["runId"])
    assert run["origin"] == {"routeId": view["routeId"], "lane": "codex"}
    shim.complete(left, "The docs are tapir-33.")
    baro.release("S1")
    end = shim.child()
    assert all(text in end["prompt"] for text in ("tapir-33", "Landed in main"))
    assert "okapi-22" not in end["prompt"]
    shim.complete(end)
    result = shim.ended()
    assert (result["status"], result["outcome"]["success"]) == ("completed", True)
    assert [each.get("verified", False) for each in result["requirementResults"]] == [
        False,
        False,
        True,
        False,
    ]
    assert result["requirementResults"][1]["summary"] == "The docs are tapir-33."
    assert counts(client) == {("planner", "plan"): 2, ("writer", "docs"): 1, ("codex", "code"): 1}
    assert result["events"] == [
        each for each in journal(sidecar) if each["data"]["routeId"] == view["routeId"]
    ]
    # The goal that baro was given is kept with its run, like any other run's.
    client.call("run.clean", olderThanDays=0)
    assert not any(text in json.dumps(client.call("sage.export")) for text in (MARKER, "okapi", "tapir"))
    assert [files_holding(sidecar.state / "sage", text) for text in (MARKER, "okapi")] == [[], []]
    assert files_holding(sidecar.state, "tapir") == []


def test_an_agent_does_one_requirement_at_a_time_and_a_session_six(orchestrate, client):
    config = catalog(*(agent(f"a{n}", {f"s{n}": 0.95}) for n in range(8)))
    steps = [step("again", "s0"), *(step(f"r{n}", f"s{n}") for n in range(8))]
    shim = orchestrate(task=task(*steps, value=1000), config=config)
    running = list(shim.children(6).values())
    for _ in range(3):
        [view] = client.call("sage.list")["orchestrations"]
        busy = [each["agentId"] for each in view["requirements"] if each["status"] == "running"]
        assert len(busy) == len(set(busy)) == 6
        shim.complete(running.pop(0))
        running.append(shim.child())
    for child in running:
        shim.complete(child)
    assert shim.ended()["status"] == "completed"


def test_a_failure_is_replanned_around_and_learned(orchestrate, client):
    shim = orchestrate(task=CHAIN, config=CODERS)
    shim.complete(shim.child(), "kept")
    shim.fail(shim.child(), message="HTTP 400: bad tool schema")
    retry = shim.child()
    assert retry["label"] == "sage:bo:second"
    assert all(text in retry["prompt"] for text in ("kept", "bad tool schema"))
    shim.complete(retry)
    shim.complete(shim.child())
    result = shim.ended()
    assert result["status"] == "completed"
    assert [agent for agent, _ in statuses(result).values()] == ["ada", "bo", "bo"]
    [failure] = result["failedAttempts"]
    assert (failure["errorCode"], failure["error"]) == ("INVALID_REQUEST", "HTTP 400: bad tool schema")
    assert counts(client) == {("ada", "code"): 2, ("bo", "code"): 2}
    assert learned(client)["ada", "code"]["learned"] < 0.9


@pytest.mark.parametrize(
    ("answer", "code", "text", "is_learned"),
    [
        ({"structured": {"summary": "No access.", "score": 0.1}}, "SAGE_BELOW_MINIMUM", "No access.", True),
        ({"structured": {"summary": "Great!", "score": 9}}, "SAGE_CHILD_RESULT_INVALID", "Great!", True),
        ({"stopReason": "error", "text": "I wrote prose."}, "SAGE_CHILD_FAILED", "I wrote prose.", True),
        ({"stopReason": "error", "error": {"code": f"a {MARKER}"}}, "SAGE_CHILD_FAILED", "no result", True),
        (
            {"stopReason": "error", "error": {"status": 429, "message": "Slow"}},
            "SAGE_CHILD_FAILED",
            "Slow",
            False,
        ),
        (
            {"stopReason": "error", "started": False, "error": {"message": "Deep"}},
            "SAGE_CHILD_FAILED",
            "Deep",
            False,
        ),
        ({"stopReason": 7}, "CLIENT_ERROR", "stopReason", False),
    ],
)
def test_the_caller_gets_the_real_error_when_nobody_is_left(
    orchestrate, client, answer, code, text, is_learned
):
    shim = orchestrate(task=CHAIN, config=catalog(CODERS["agents"][1]))
    shim.answer(shim.child(), **{"stopReason": "completed"} | answer)
    result = shim.ended()
    failed, *blocked = result["requirementResults"]
    assert (result["status"], result["outcome"]["success"]) == ("failed", False)
    assert (failed["status"], failed["errorCode"], text in failed["error"]) == ("failed", code, True)
    assert [each["status"] for each in blocked] == ["blocked", "blocked"]
    assert counts(client) == ({("ada", "code"): 1} if is_learned else {})


def test_replans_are_bounded(orchestrate):
    shim = orchestrate(task=task(), config=catalog(*(agent(f"a{n}", {"code": 0.9}) for n in range(5))))
    tried = set()
    for _ in range(3):
        shim.fail(child := shim.child())
        tried.add(child["label"])
    result = shim.ended()
    assert (len(tried), result["status"], "maxReplans" in result["diagnostic"]) == (3, "failed", True)


def test_a_rate_limited_agent_is_avoided_while_another_can_do_the_work(orchestrate, client):
    shim = orchestrate(task=task(), config=CODERS)
    shim.fail(shim.child(), "RATE_LIMIT")
    shim.complete(shim.child())
    shim.ended()
    for config, owner in ((CODERS, "bo"), (catalog(CODERS["agents"][1]), "ada")):
        assert client.call("sage.route", task=task(), config=config)["decision"]["assignments"] == {
            "work": owner
        }


def test_a_replan_is_offered_only_the_budget_that_is_left(orchestrate):
    shim = orchestrate(task=task(budget=1), config=CODERS)
    shim.fail(
        shim.child(), usage={"inputTokens": 500_000, "outputTokens": 45_000, "cacheReadTokens": 100_000}
    )
    result = shim.ended()
    assert result["requirementResults"][0]["cost"] == pytest.approx(0.96)
    assert (result["status"], "nextDecision" in result) == ("failed", False)
    assert "No other plan fits" in result["diagnostic"]


def test_a_child_is_stopped_when_its_usage_reaches_the_budget(orchestrate, client):
    shim = orchestrate(task=CHAIN | {"budget": 1}, config=CODERS)
    child = shim.child()
    client.call("sage.usage", childKey=child["childKey"], usage={"outputTokens": 90_000})
    assert client.call("sage.get", requestId="call-1")["cost"] == pytest.approx(0.9)
    client.call("sage.usage", childKey=child["childKey"], usage={"outputTokens": 110_000})
    shim.obey_stop(child)
    result = shim.ended()
    assert (result["status"], result["diagnostic"]) == (
        "failed",
        "Stopped at the budget: 1.1 of 1 was spent.",
    )
    [ada] = client.call("sage.stats")["agents"]
    assert ada["cost"] > 2 * ada["quotedCost"]
    assert ada["skills"][0]["learned"] == pytest.approx(0.95, abs=0.01)


def test_work_that_passes_the_budget_is_kept_but_is_not_completed(orchestrate, client):
    """A child's last usage arrives just before its result."""
    shim = orchestrate(task=task(budget=1), config=CODERS)
    child, usage = shim.child(), {"outputTokens": 110_000}
    client.call("sage.usage", childKey=child["childKey"], usage=usage)
    shim.answer(shim.asked("child.stop"))
    shim.complete(child, usage=usage)
    result = shim.ended()
    assert (result["status"], result["cause"], result["outcome"]["success"]) == ("failed", "budget", False)
    assert statuses(result) == {"work": ("ada", "completed")}
    assert "1.1 of 1 was spent" in result["diagnostic"]


def test_work_that_spends_exactly_the_budget_is_completed(orchestrate):
    shim = orchestrate(task=task(budget=1), config=CODERS)
    shim.complete(shim.child(), usage={"outputTokens": 100_000})
    assert shim.ended()["status"] == "completed"


def test_a_child_is_stopped_at_the_deadline(orchestrate, client):
    quick = catalog(agent("ada", {"code": 0.9}, latencyMs=10))
    shim = orchestrate(task=task(deadlineMs=300), config=quick)
    shim.obey_stop(shim.child())
    result = shim.ended()
    for told in (result, client.call("sage.get", requestId="call-1"), orchestrate(**shim.params).ended()):
        assert (told["status"], told["cause"], "deadline" in told["diagnostic"]) == (
            "failed",
            "deadline",
            True,
        )
    assert "deadline" in result["requirementResults"][0]["error"]


def test_cancelling_stops_children_and_runs_and_teaches_nothing(sidecar, orchestrate, client, baro, for_baro):
    baro.script(Scenario(hold=["S1"]))
    steps = [step("text", "docs"), step("work"), step("later", "docs", ["work"])]
    shim = orchestrate(
        task=task(*steps), config=catalog(agent("writer", {"docs": 0.9}), lane("one")), **for_baro
    )
    child = shim.child()
    until(lambda: baro.reached("S1"))
    cancelling = client.send("sage.cancel", requestId="call-1")
    shim.obey_stop(child)
    assert client.result(cancelling)["status"] == "aborted"
    assert {status for _, status in statuses(shim.ended()).values()} == {"aborted"}
    assert baro.survivors() == []
    assert counts(client) == {}
    assert files_holding(sidecar.state / "sage", MARKER) == []


def test_a_cancel_that_follows_its_call_at_once_is_not_lost(orchestrate):
    shim = orchestrate(task=task(), config=CODERS)
    cancelling = shim.send("sage.cancel", requestId="call-1")
    while (message := shim.read()).get("id") != cancelling:
        if "method" in message:
            shim.answer(message, stopReason="aborted")
    assert message["result"]["status"] == "aborted"


def test_a_self_score_counts_for_less_and_a_correction_replaces_it(sidecar, orchestrate, client):
    def run(learner, score):
        shim = orchestrate(task=task(), config=CODERS, learner=learner, requestId=learner)
        child = shim.child()
        running = refusal(client, "sage.report", routeId=child["routeId"], outcome=False)
        assert "still being run" in running.message
        shim.complete(child, score=score)
        return shim.ended()["routeId"]

    def ada(learner):
        return learned(client, learner=learner)["ada", "code"]

    run("claimed", 0.6)
    route_id = run("corrected", 1.0)
    reported = client.call("sage.route", task=task(), config=CODERS, learner="reported")["routeId"]
    client.call("sage.report", routeId=reported, outcome=0.6)
    assert ada("reported")["learned"] < ada("claimed")["learned"] < 0.95
    sidecar.kill()
    client = sidecar.start().connect()
    assert client.call("sage.report", routeId=route_id, outcome=0.6) == {"revision": 2, "corrected": True}
    assert client.call("sage.report", routeId=route_id, outcome=0.0) == {"revision": 2, "repeated": True}
    assert ada("corrected")["outcomes"] == 1
    assert ada("corrected")["learned"] == pytest.approx(ada("reported")["learned"], abs=0.02)


def test_a_caller_that_finishes_a_failed_step_itself_earns_the_child_nothing(orchestrate, client):
    shim = orchestrate(task=task(), config=catalog(CODERS["agents"][1]))
    shim.complete(shim.child(), "No access.", score=0)
    route_id, before = shim.ended()["routeId"], learned(client)
    client.call("sage.report", routeId=route_id, outcome=True)
    assert learned(client) == before


def test_an_absurd_cost_leaves_a_learner_that_works(orchestrate, client):
    dear = catalog(agent("ada", {"code": 0.9}, tokenPrices={"input": 1e15, "output": 1e15}))
    shim = orchestrate(task=task(), config=dear)
    shim.complete(shim.child(), usage={"inputTokens": 5_000_000})
    shim.ended()
    assert counts(client) == {("ada", "code"): 1}


def test_work_goes_on_when_nothing_can_be_saved(sidecar, orchestrate):
    shim = orchestrate(task=CHAIN, config=CODERS)
    child = shim.child()
    for path in (sidecar.state / "sage").rglob("*.jsonl"):
        path.unlink()
        path.symlink_to("/dev/full")
    for summary in ("one", "two"):
        shim.complete(child, summary)
        child = shim.child()
    shim.complete(child, "three")
    result = shim.ended()
    assert (result["status"], result["persistenceUncertain"]) == ("completed", True)
    assert [each["summary"] for each in result["requirementResults"]] == ["one", "two", "three"]
    assert "No space left" in result["diagnostic"]


def test_a_watcher_sees_an_orchestration_through_to_its_end(orchestrate, client):
    assert client.call("sage.watch") == {"orchestrations": []}
    shim = orchestrate(task=task(taskId="export"), config=CODERS)
    child = shim.child()
    [running] = client.read()["params"]["orchestrations"]
    shim.complete(child)
    while (last := client.read()["params"]["orchestrations"][0])["state"] != "finished":
        pass
    assert (running["state"], last["status"], last["title"]) == ("running", "completed", "export")
    assert client.call("sage.get", routeId=last["routeId"][:6]) == last


def test_a_task_without_an_id_is_titled_by_its_steps(orchestrate, client):
    orchestrate(task=CHAIN, config=CODERS).child()
    assert client.call("sage.get", requestId="call-1")["title"] == "first, second, third"


def test_the_default_agents_run_a_task_that_needs_a_permission(orchestrate):
    work = task(step("review", "review"), requiredPermissions=["write"])
    shim = orchestrate(task=work, state={"failedAgents": ["self"]}, config={"autoOrchestrate": True})
    shim.complete(shim.child())
    assert shim.ended()["status"] == "completed"
