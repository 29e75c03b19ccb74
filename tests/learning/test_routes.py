"""Routing and reporting over the socket."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sage import (
    MARKER,
    agent,
    counts,
    files_holding,
    journal,
    lane,
    largest_route,
    learned,
    refusal,
    route,
    step,
    task,
    teach,
)

ALONE = {"agents": [agent("self", {"code": 0.8})]}


def test_a_task_routes_with_no_config(client):
    decision = client.call("sage.route", task=task(step("api"), step("notes", "writing", ["api"])))[
        "decision"
    ]
    assert list(decision["assignments"]) == ["api", "notes"]
    assert set(decision["agents"]) <= {"self", "subagent", "baro"}


def test_a_route_counts_once_however_often_and_whenever_it_is_reported(sidecar, client):
    route_id = route(client, config=ALONE)
    sidecar.kill()
    clients = [sidecar.start().connect() for _ in range(4)]
    calls = [each.send("sage.report", routeId=route_id, outcome=True) for each in clients]
    answers = [each.result(call) for each, call in zip(clients, calls, strict=True)]
    assert [answer["revision"] for answer in answers] == [1] * 4
    assert sum("repeated" not in answer for answer in answers) == 1
    sidecar.kill()
    client = sidecar.start().connect()
    assert client.call("sage.report", routeId=route_id, outcome=0.1) == {"revision": 1, "repeated": True}
    assert counts(client) == {("self", "code"): 1}


def test_clients_share_a_learner_and_lose_no_update(sidecar, client):
    clients = [sidecar.connect() for _ in range(5)]
    routes = [(each, route(each, config=ALONE)) for each in clients for _ in range(8)]
    calls = [(each, each.send("sage.report", routeId=route_id, outcome=True)) for each, route_id in routes]
    assert sorted(each.result(call)["revision"] for each, call in calls) == list(range(1, 41))
    assert counts(client) == {("self", "code"): 40}


def test_a_restarted_daemon_decides_exactly_as_before(sidecar, client):
    """45 outcomes leave a checkpoint and some more to replay."""
    teach(client, 45, {"success": 0.3, "actualCost": 3, "actualLatencyMs": 5e5})
    before = client.call("sage.export"), client.call("sage.route", task=task())["decision"]
    sidecar.kill()
    client = sidecar.start().connect()
    assert (client.call("sage.export"), client.call("sage.route", task=task())["decision"]) == before


def test_each_learner_learns_apart_even_when_few_fit_in_memory(client):
    for number in range(12):
        teach(client, number % 3 + 1, config=ALONE, learner=f"team {number}")
    assert [counts(client, learner=f"team {n}")["self", "code"] for n in range(12)] == [1, 2, 3] * 4
    assert counts(client) == {}


def test_an_agent_keeps_its_record_when_others_come_and_go(client):
    teach(client, 5, False, config=ALONE)
    before = learned(client)["self", "code"]
    larger = {"agents": [agent("newcomer", {"code": 0.9}), *ALONE["agents"]]}
    assert learned(client, config=larger) == {("self", "code"): before}


@pytest.mark.parametrize(
    ("params", "code", "named"),
    [
        ({"task": task(step("a", after=["a"]))}, "SAGE_ROUTE_INVALID_INPUT", "cycle"),
        ({"task": task(budgett=1)}, "SAGE_ROUTE_INVALID_INPUT", "budgett"),
        ({"task": task(step("a", "juggling"))}, "SAGE_ROUTE_INVALID_INPUT", "'code'"),
        ({"task": task(), "config": {"beamWidth": 0}}, "SAGE_CONFIG_INVALID_LIMIT", "beamWidth"),
        ({"task": task(), "config": {"incumbentId": "x"}}, "SAGE_CONFIG_UNKNOWN_INCUMBENT", "incumbentId"),
        ({"task": task(budget=1e-9)}, "SAGE_ROUTE_NO_ELIGIBLE_AGENT", "budget"),
    ],
)
@pytest.mark.parametrize("method", ["sage.route", "sage.orchestrate"])
def test_bad_input_gets_its_code_and_is_named(shared_sidecar, method, params, code, named):
    error = refusal(shared_sidecar.connect(), method, **params)
    assert error.code == code
    assert named in error.message


@pytest.mark.parametrize("outcome", [1.5, "yes", {"success": True, "agentScores": {"stranger": 1}}, {}])
def test_a_refused_outcome_leaves_the_route_open(shared_sidecar, outcome):
    client = shared_sidecar.connect()
    route_id = route(client)
    assert (
        refusal(client, "sage.report", routeId=route_id, outcome=outcome).code == "SAGE_ROUTE_OUTCOME_INVALID"
    )
    assert "repeated" not in client.call("sage.report", routeId=route_id, outcome=True)


@given(st.lists(st.tuples(*[st.sampled_from([0, 5e-324, 1e-9, 1, 1e15])] * 4), min_size=1, max_size=3))
@settings(max_examples=30)
def test_no_quote_or_measurement_leaves_a_learner_that_cannot_be_used(shared_sidecar, outcomes):
    with shared_sidecar.connect() as client:
        client.call("sage.reset", learner="extreme")
        for cost, latency, actual_cost, actual_latency in outcomes:
            config = {"agents": [agent("self", {"code": 1}, cost=cost / 1e9, latencyMs=latency / 1e9)]}
            outcome = {"success": False, "actualCost": actual_cost, "actualLatencyMs": actual_latency}
            teach(
                client, 1, outcome, config=config, learner="extreme", task=task(budget=1e15, deadlineMs=1e15)
            )
        assert client.call("sage.export", learner="extreme")["state"]["agents"]["self"]["outcomes"] == len(
            outcomes
        )


def test_an_unknown_route_is_not_found(shared_sidecar):
    client = shared_sidecar.connect()
    assert refusal(client, "sage.report", routeId="nope", outcome=True).code == "SAGE_ROUTE_NOT_FOUND"
    assert refusal(client, "sage.orchestrate", routeId="../journal").code == "SAGE_ROUTE_NOT_FOUND"


@pytest.mark.parametrize("method", ["sage.get", "sage.cancel"])
def test_a_call_that_names_no_orchestration_is_told_what_to_give(shared_sidecar, method):
    error = refusal(shared_sidecar.connect(), method)
    assert (error.code, "`routeId`" in error.message) == ("INVALID_PARAMS", True)


def test_a_failed_write_is_reported_and_can_be_repeated(sidecar, client):
    route_id = route(client, config=ALONE)
    path = sidecar.state / "sage" / "journal.jsonl"
    path.unlink()
    path.symlink_to("/dev/full")
    error = refusal(client, "sage.report", routeId=route_id, outcome=True)
    assert (error.code, "No space left" in error.message) == ("SAGE_PERSISTENCE_UNCERTAIN", True)
    assert refusal(client, "sage.route", task=task()).code == "SAGE_PERSISTENCE_UNCERTAIN"
    assert counts(client) == {}
    path.unlink()
    assert client.call("sage.report", routeId=route_id, outcome=True) == {"revision": 1}


def test_the_journal_has_the_events_that_the_caller_gets_and_none_of_its_text(sidecar, client):
    config = {
        "agents": [agent("self", {"chat": 1}, persona=MARKER), lane("one", env={"API_KEY": "sk-81726354"})]
    }
    routed = client.call(
        "sage.route", task=task(step("a", description=MARKER)), config=config, withEvents=True
    )
    assert files_holding(sidecar.state, "sk-81726354") == []
    reported = client.call("sage.report", routeId=routed["routeId"], outcome=True, withEvents=True)
    assert journal(sidecar) == routed["events"] + reported["events"]
    assert [event["type"] for event in journal(sidecar)] == [
        "sage/route",
        "sage/outcome",
        "sage/model-update",
    ]
    assert files_holding(sidecar.state, MARKER) == []


def test_only_the_newest_plans_keep_their_text(sidecar, client):
    oldest = route(client, config=ALONE)
    for _ in range(200):
        route(client, config=ALONE)
    assert len(files_holding(sidecar.state, MARKER)) == 200
    assert refusal(client, "sage.orchestrate", routeId=oldest).code == "SAGE_ROUTE_NOT_FOUND"
    assert client.call("sage.report", routeId=oldest, outcome=True) == {"revision": 1}


def test_other_calls_are_answered_while_a_large_route_is_searched(sidecar, client):
    teach(client)
    large = client.send("sage.route", **largest_route())
    small = client.send("sage.route", task=task())
    assert client.read()["id"] == small
    assert len(client.result(large)["decision"]["assignments"]) == 1000
