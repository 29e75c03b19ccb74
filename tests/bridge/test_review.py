"""The review actions of `baro_control`, and the panel's inbox, from the daemon's side."""

import json

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.repository import git
from tests.support.waiting import until

WEB = {"browser": True}
CHANGING = [{"action": name} for name in ("land", "discard", "retry")] + [
    {"action": "revise", "text": "More"}
]


def finished(shim, runs, goal="Add the helpers"):
    return {"run_id": runs.wait(shim.background(goal))["runId"]}


def test_review_actions_are_behind_the_guards_and_a_refused_approval_changes_nothing(attach, runs, tmp_path):
    shim = attach()
    run = finished(shim, runs)
    sessions = {
        "READ_ONLY": shim.session(sandbox="read-only"),
        "PLAN_MODE": shim.session(planning=True),
        "MODE_UNKNOWN": shim.session(planning=None),
        "RUN_NOT_FOUND": shim.session("b"),
        "OUTSIDE_WORKSPACE": shim.session(cwd=str(tmp_path / "bin"), workspace=str(tmp_path / "bin")),
    }
    shim.answers["dsh.approve"] = {"outcome": "rejected"}
    for action in CHANGING:
        for code, session in sessions.items():
            assert shim.refusal("control", run | action, lineage=[session]).startswith(code)
        if action["action"] != "discard":
            assert shim.refusal("control", run | action, audience=WEB).startswith("NOT_APPROVED")

    assert (
        "diff --git"
        in shim.call("control", run | {"action": "diff"}, lineage=[sessions["READ_ONLY"]])["text"]
    )
    assert [each["review"] for each in runs.call("run.list")["runs"]] == ["pending"]


def test_a_session_revises_its_work_and_lands_the_revision(attach, runs, baro):
    baro.script(
        [Scenario(stories=[Story("S1", name, files={name: "text\n"})]) for name in ("first", "second")]
    )
    shim = attach()
    run = finished(shim, runs, "Write it. " * 100 + "Then stop.")
    revise = run | {"action": "revise", "text": "And another"}
    revision = shim.call("control", revise, audience=WEB)["value"]["runId"]
    until(lambda: any(revision in notice for notice in shim.notices()))
    assert not (runs.repo / "first").exists()

    landed = shim.call("control", {"action": "land", "runId": revision, "text": None}, audience=WEB)

    assert landed["value"]["review"] == "landed"
    assert {"first", "second"} <= set(git(runs.repo, "ls-tree", "--name-only", "main").split())
    revising, landing = (each["reason"] for each in shim.received["dsh.approve"])
    assert all(words in revising for words in ("And another", "Then stop.", "nothing lands by itself"))
    assert all(words in landing for words in (f"on the branch main of {runs.repo}", "first, second"))


def test_failed_work_lands_only_by_force_and_can_be_retried_or_discarded(attach, runs, baro):
    baro.script([Scenario(ending="verification_failed"), Scenario()])
    shim = attach()
    run = finished(shim, runs)
    assert shim.refusal("control", run | {"action": "land"}, audience=WEB).startswith("LAND_BLOCKED")
    assert shim.received["dsh.approve"] == []

    again = runs.wait(shim.call("control", run | {"action": "retry"})["value"]["runId"])
    assert "To undo" in shim.call("control", {"action": "discard", "run_id": again["runId"]})["text"]
    assert git(runs.repo, "branch", "--list", again["outcome"]["branch"]) == ""
    shim.call("control", run | {"action": "land", "force": True}, audience=WEB)
    assert "did NOT complete" in shim.received["dsh.approve"][0]["reason"]
    assert runs.get(run["run_id"])["review"] == "landed"


def test_the_document_stays_small_and_a_dismissal_outlives_the_daemon(attach, runs, baro):
    files = {f"file-{number}": "text\n" for number in range(300)}
    baro.script(Scenario(stories=[Story("S1", "Many", files=files)], ending="verification_failed"))
    shim = attach()
    run_id = finished(shim, runs, "A long goal. " * 500)["run_id"]
    until(lambda: shim.received["dsh.panel"] and shim.received["dsh.panel"][-1]["unseen"] == [run_id])
    assert len(json.dumps(shim.received["dsh.panel"][-1])) < 4000

    shim.request("dsh.act", action="dismiss")
    runs.sidecar.kill()
    runs.sidecar.start()
    later = attach()
    document = until(lambda: later.received["dsh.panel"])[0]
    assert (document["unseen"], document["inbox"]["failed"], document["inbox"]["toReview"]) == ([], 0, 1)


def test_a_credential_that_an_agent_wrote_into_a_file_is_masked_in_the_models_diff(attach, runs, baro):
    secret = "correct-horse-battery-staple"
    baro.script(Scenario(stories=[Story("S1", "Configure", files={"app.ini": f"value = {secret}\n"})]))
    shim = attach(env={"API_KEY": secret})
    patch = shim.call("control", finished(shim, runs) | {"action": "diff", "path": "app.ini"})["text"]
    assert "+value = " in patch
    assert secret not in patch
