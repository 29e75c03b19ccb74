"""What the first release stored opens whole, and what it left under way is finished."""

import pytest

from tests.support.sage import Shim, counts, files_holding, learned, statuses


def as_far_as(earlier, later):
    """`later` without the fields that it has gained."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: as_far_as(earlier[key], value) for key, value in later.items() if key in earlier}
    if isinstance(earlier, list) and isinstance(later, list) and len(earlier) == len(later):
        return [*map(as_far_as, earlier, later)]
    return pytest.approx(later) if isinstance(later, float) else later


@pytest.fixture
def sidecar(upgraded):
    return upgraded.runs.sidecar


def test_today_answers_as_the_release_did(upgraded, sidecar):
    before, after = upgraded.before, upgraded.after
    verdicts = [run["outcome"]["classification"] for run in before["runs"]]
    assert verdicts == ["succeeded", "verification_failed", "cancelled"]
    assert all(stats["revision"] for stats in before["stats"])
    # The release showed a step whose dsh had gone as running.
    before["orchestrations"][1]["requirements"][2]["status"] = "paused"
    assert as_far_as(before, after) == before
    assert upgraded.finished[0][:6] in sidecar.cli("status").stdout
    assert "Add the helpers" in sidecar.cli("show", upgraded.finished[0]).stdout


def test_the_live_run_and_the_queued_one_end_with_their_verdicts(upgraded, sidecar):
    runs = upgraded.runs
    assert upgraded.states == ["running", "queued"]
    outcomes = [runs.outcome(run_id) for run_id in (upgraded.live, upgraded.queued)]
    assert [(each["classification"], each["storiesCompleted"]) for each in outcomes] == [
        ("succeeded", 3),
        ("verification_failed", 3),
    ]
    keys = [record.env["API_KEY"] for record in runs.baro.runs() if "API_KEY" in record.env]
    assert keys == ["sk-0192837465", "sk-5647382910"]
    assert [files_holding(sidecar.state, key) for key in keys] == [[], []]


def test_a_finished_run_can_be_tried_again(upgraded):
    again = upgraded.runs.call("run.retry", runId=upgraded.finished[1], env=upgraded.runs.params()["env"])
    assert upgraded.runs.outcome(again["runId"])["classification"] == "verification_failed"


def test_learning_goes_on_from_where_it_was(upgraded, sidecar, client):
    routes = upgraded.routes
    client.call("sage.import", learner="copy", export=upgraded.export)
    assert learned(client, learner="copy") == learned(client, learner="taught")
    assert client.call("sage.report", routeId=routes.reported, outcome=False)["repeated"]
    assert client.call("sage.report", routeId=routes.unreported, outcome=True) == {"revision": 4}
    assert client.call("sage.report", routeId=routes.scored, outcome=0.2)["corrected"]
    with Shim(sidecar, routeId=routes.not_run, requestId="later") as shim:
        shim.complete(shim.child())
        assert shim.ended()["status"] == "completed"


def test_the_paused_orchestration_resumes_and_repeats_nothing(upgraded, sidecar, client):
    env = upgraded.runs.params()["env"]
    with Shim(sidecar, routeId=upgraded.paused, requestId="call-2", env=env, withEvents=True) as shim:
        child = shim.child()
        assert (child["label"], "baro" in child["prompt"]) == ("sage:writer:c", True)
        shim.complete(child, usage={"inputTokens": 1_000_000})
        result = shim.ended()
    assert [status for _, status in statuses(result).values()] == ["completed"] * 4
    assert (result["status"], result["requirementResults"][0]["summary"]) == ("completed", "the first result")
    assert result["events"][0]["type"] == "sage/route"
    assert client.call("sage.get", routeId=upgraded.paused)["cost"] > 3
    assert counts(client, learner="paused") == {("writer", "docs"): 2, ("one", "code"): 2}
    assert sum("Do the b." in record.goal for record in upgraded.runs.baro.runs()) == 1


def test_the_orchestration_whose_run_was_live_goes_on(upgraded, client):
    result = client.call("sage.orchestrate", routeId=upgraded.going, **upgraded.going_settings)
    assert statuses(result) == {"first": ("one", "completed"), "second": ("one", "completed")}
    assert sum("Begin" in record.goal for record in upgraded.runs.baro.runs()) == 1
