"""The outcome says what happened, also where baro's own words mislead or are missing."""

import json

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.real_baro.plans import ONE
from tests.support.baros import add_hook, add_remote, commit_files, on_baros
from tests.support.sage import files_holding

on_0_91 = on_baros("0.91", "real")


def outcome_of(runs, scenario, **params):
    runs.baro.script(scenario)
    return runs.outcome(runs.start(**params))


def test_a_repository_without_tests_is_never_a_success(any_runs, any_baro, project):
    commit_files(project, {"package.json": "{}"})
    outcome = outcome_of(any_runs, Scenario(stories=ONE))
    assert outcome["classification"] == ("untested" if any_baro.kind == "newer" else "unverified")


@on_0_91
def test_a_verdict_that_baro_lost_is_read_from_its_audit_log(any_runs):
    data = {"data.txt": ("x" * 1500 + "\n") * 150}
    any_runs.baro.script(Scenario(stories=[Story("S1", "Add data", files=data)]))
    run = any_runs.wait(any_runs.start())
    assert b'"type":"done"' not in any_runs.stream(run["runId"])
    assert (run["outcome"]["classification"], run["review"]) == ("succeeded", "landed")


@on_0_91
@pytest.mark.parametrize("has_remote", [True, False])
def test_a_push_that_opens_no_pull_request_says_why(any_runs, project, has_remote):
    if has_remote:
        add_remote(project)
    scenario = Scenario(stories=ONE, gh_error="To get started, please run: gh auth login")
    outcome = outcome_of(any_runs, scenario, localOnly=False)
    [why] = [line for line in outcome["text"].splitlines() if line.startswith("No pull request")]
    assert outcome["prUrl"] is None
    assert ("gh auth login" if has_remote else "origin") in why


@on_0_91
def test_a_refused_push_has_the_remotes_reason(any_runs, project):
    add_hook(add_remote(project), "pre-receive", "echo no pushes today >&2; exit 1")
    outcome = outcome_of(any_runs, Scenario(stories=ONE, gh_error="No such branch"), localOnly=False)
    assert (outcome["classification"], "no pushes today" in outcome["reason"]) == ("push_failed", True)
    assert "Rebase" not in outcome["text"]


@on_0_91
def test_a_failed_merge_in_a_local_run_is_not_called_a_push(any_runs, any_baro, project):
    add_hook(project / ".git", "pre-merge-commit", "exit 1")
    any_baro.script(Scenario(stories=ONE))
    run = any_runs.wait(any_runs.start())
    assert run["outcome"]["classification"] == "stories_failed"
    assert "baro-recovery" in run["outcome"]["text"]
    assert "push" not in json.dumps([run["outcome"]["text"], run["milestones"], run["activity"]]).lower()


@on_0_91
def test_unverified_work_names_what_passed_and_what_did_not_run(any_runs):
    story = Story("S1", "Add one", tests=["node test.js", "make check"])
    outcome = outcome_of(any_runs, Scenario(stories=[story]))
    assert outcome["classification"] == "unverified"
    for command in ("npm run test", "node test.js", "make check"):
        assert command in outcome["text"]


@on_0_91
def test_tests_get_the_shells_variables_but_credentials_are_withheld_or_masked(sidecar, any_baro, project):
    needed = {
        "DATABASE_URL": "postgres://localhost/test",
        "JAVA_HOME": "/opt/jdk",
        "VIRTUAL_ENV": "/opt/venv",
        "CARGO_HOME": "/opt/cargo",
    }
    secrets = {"GIVEN_API_KEY": "given-4f9a7c21d8e3b605", "OTHER_API_KEY": "other-9c1d22e07ab3f468"}
    checks = [f'assert.equal(process.env.{name}, "{value}")' for name, value in needed.items()]
    commit_files(project, {"test.js": "\n".join(['const assert = require("assert")', *checks])})
    any_baro.script(Scenario(stories=[Story("S1", "Add one", shell="echo key $GIVEN_API_KEY")]))
    arguments = ["Add one", "--command", any_baro.command, "--env", "GIVEN_API_KEY"]
    done = sidecar.cli("run", *arguments, cwd=project, env=needed | secrets)

    assert (done.returncode, "baro succeeded" in done.stdout) == (0, True)
    assert secrets.keys() & any_baro.runs()[0].env.keys() == {"GIVEN_API_KEY"}
    assert files_holding(sidecar.state, "key [masked")
    assert not files_holding(sidecar.state, secrets["GIVEN_API_KEY"])
