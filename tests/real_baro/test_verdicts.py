"""The outcome says what happened, also where baro's own words mislead or are missing."""

import json

from dsh_sidecar.testing.baro import Scenario
from tests.real_baro.plans import ONE
from tests.support.baros import add_hook, commit_files, on_baros


def test_a_repository_without_tests_is_never_a_success(any_runs, any_baro, project):
    commit_files(project, {"package.json": "{}"})
    any_baro.script(Scenario(stories=ONE))
    outcome = any_runs.outcome(any_runs.start())
    assert outcome["classification"] == ("untested" if any_baro.kind == "newer" else "unverified")


@on_baros("0.91", "real")
def test_a_failed_merge_in_a_local_run_is_not_called_a_push(any_runs, any_baro, project):
    add_hook(project / ".git", "pre-merge-commit", "exit 1")
    any_baro.script(Scenario(stories=ONE))
    run = any_runs.wait(any_runs.start())
    assert run["outcome"]["classification"] == "stories_failed"
    assert "baro-recovery" in run["outcome"]["text"]
    assert "push" not in json.dumps([run["outcome"]["text"], run["milestones"], run["activity"]]).lower()
