"""Verdicts through the daemon, on each baro that can give the ending."""

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import add_hook, add_remote, on_baros
from tests.support.sidecar import RpcError

ONE = [Story("S1", "Add one")]
on_0_91 = on_baros("0.91", "real")


def outcome(runs, scenario, **params):
    runs.baro.script(scenario)
    return runs.outcome(runs.start(**params))


@on_baros("newer")
def test_a_success_that_no_test_covered_says_so_first(any_runs):
    result = outcome(any_runs, Scenario(stories=ONE, ending="untested"))
    assert (result["classification"], result["stopReason"]) == ("untested", "completed")
    assert "UNTESTED" in result["text"].split("\n")[0]


@on_0_91
def test_a_success_that_baro_failed_to_print_is_recovered(any_runs):
    stories = [Story("S1", "Add data", files={"data.txt": ("x" * 1000 + "\n") * 85})]
    # The long lines make a real baro lose its `done`, though it is a race.
    is_real = any_runs.baro.kind == "real"
    any_runs.baro.script(Scenario(stories=stories, ending="succeeded" if is_real else "done_lost"))
    run_id = any_runs.start()
    assert any_runs.outcome(run_id)["classification"] == "succeeded"
    assert is_real or b'"type":"done"' not in any_runs.stream(run_id)


def test_a_done_from_a_leftover_child_does_not_replace_the_first(runs):
    program = runs.program("""
        emit(type="done", success=False, abort_reason="verification failed: npm run test")
        emit(**DONE)
    """)
    assert runs.outcome(runs.start(command=program))["classification"] == "verification_failed"


@on_0_91
def test_a_push_with_gh_logged_out_says_why_there_is_no_pull_request(any_runs):
    add_remote(any_runs.repo)
    result = outcome(any_runs, Scenario(stories=ONE, gh_error="please run: gh auth login"), localOnly=False)
    assert result["prUrl"] is None
    assert "No pull request was opened: gh pr create failed: please run: gh auth login" in result["text"]


@on_0_91
def test_a_push_with_no_remote_says_so(any_runs):
    assert "no remote named origin" in outcome(any_runs, Scenario(stories=ONE), localOnly=False)["text"]


@on_0_91
def test_a_refused_push_gives_the_remotes_reason(any_runs):
    add_hook(add_remote(any_runs.repo), "pre-receive", "echo this branch is protected; exit 1")
    result = outcome(any_runs, Scenario(stories=ONE), localOnly=False)
    assert result["classification"] == "push_failed"
    assert "this branch is protected" in result["reason"]
    assert "Rebase" not in result["text"]


@on_0_91
def test_unverified_work_says_what_passed_and_what_did_not_run(any_runs):
    result = outcome(any_runs, Scenario(stories=[Story("S1", "Add one", tests=["pytest"])]))
    assert result["classification"] == "unverified"
    assert result["reason"] == "baro could not run `PRD test S1: pytest`. These passed: `npm run test`."


@on_0_91
def test_a_limit_that_reaches_only_baros_log_is_a_limit(any_runs):
    stories = [Story("S1", "Add one", agent_error="You've hit your limit · resets 3am (Asia/Tokyo)")]
    result = outcome(any_runs, Scenario(stories=stories))
    assert (result["providerFault"], result["nextAction"]) == ("rate_limit", "retry_later")
    assert "The limit resets on" in result["nextStep"]


def test_a_long_question_and_its_answer_are_both_in_the_outcome(runs):
    question, answer = "Which one? " * 90 + "Say so.", "The second. " * 90 + "Thanks."
    runs.baro.script(Scenario(stories=ONE, question=question))
    run_id = runs.start()
    asked = runs.until(run_id, lambda run: run["question"])["question"]
    with pytest.raises(RpcError, match="not waiting for that question"):
        runs.call("run.answer", runId=run_id, text="Yes", questionId="an earlier one")
    runs.call("run.answer", runId=run_id, text=answer, questionId=asked["id"])
    text = runs.outcome(run_id)["text"]
    assert question in text
    assert answer in text
    assert len(text.encode()) <= 4096
