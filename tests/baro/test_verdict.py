"""How an attempt is judged, and the reasons that it is given."""

import subprocess
from typing import get_args

import msgspec
import pytest

from dsh_sidecar.baro.verdict import Verdict, stop_reason
from dsh_sidecar.protocol.runs import Classification
from tests.baro.streams import (
    ENDINGS,
    INCOMPLETE,
    INTAKE,
    LOGGED_OUT_OF_GH,
    PULL_REQUEST,
    REFUSED_PUSH,
    TESTED,
    Attempt,
    failed_check,
    failed_story,
    failure,
    log,
    ran,
    success,
)
from tests.support.runs import line


def text_of(verdict):
    return "\n".join([verdict.reason, *verdict.details, verdict.hint or "", verdict.no_pr_reason or ""])


@pytest.mark.parametrize(("attempt", "classification", "cause"), ENDINGS.values(), ids=ENDINGS)
def test_each_ending_has_its_classification_and_its_cause(attempt, classification, cause):
    verdict = attempt.judged()
    assert (verdict.classification, verdict.cause) == (classification, cause)
    assert cause != "lane" or verdict.hint
    assert msgspec.json.decode(msgspec.json.encode(verdict), type=Verdict) == verdict


def test_the_endings_cover_every_classification_that_baro_can_cause():
    covered = {classification for _, classification, _ in ENDINGS.values()}
    assert covered == set(get_args(Classification)) - {"not_started", "setup_failed"}
    assert {c for c in covered if stop_reason(c) == "completed"} == {"succeeded", "untested", "contract_open"}


def test_untested_work_says_so_first():
    reason = ENDINGS["whitespace only"][0].judged().reason
    assert reason == "No test covered the work: verification ran only `git diff --check`."


@pytest.mark.parametrize("stopped", ["cancelled", "timeout", "interrupted", "lingering"])
def test_a_done_that_came_before_the_stop_stands(stopped):
    assert Attempt([success()], stopped=stopped).judged().classification == "succeeded"


def test_the_first_done_stands():
    later = [line("finalize_complete", pr_url=PULL_REQUEST), success(**TESTED)]
    verdict = Attempt([failed_check("1 failing"), *later]).judged()
    assert (verdict.classification, verdict.pr_url) == ("verification_failed", None)


def test_a_failed_verification_gives_the_command_and_the_end_of_its_output():
    verdict = Attempt([failed_check("noise\n" * 5000 + "1 failing: exports")]).judged()
    for text in (verdict.reason, verdict.details[0]):
        assert "`npm run test`" in text
        assert text.endswith("1 failing: exports")


def test_unverified_work_says_what_passed_and_what_did_not_run():
    passed = [f"node test/{n}.js" for n in range(9)]
    checks = ran("skipped", passed=passed, skipped=["PRD test S1: pytest"])
    verdict = Attempt([failure("objective verification incomplete: skipped", **checks)]).judged()
    assert verdict.reason.startswith(
        "baro could not run `PRD test S1: pytest`. These passed: `node test/0.js`"
    )
    assert all(command in verdict.details[-1] for command in passed)
    assert verdict.checks == passed


def test_the_checks_run_again_in_a_shell_each_in_its_folder(tmp_path):
    labels = ["npm run test -- a.js", "npm run lint (apps/it's; $x)", "npm run test -- a.js"]
    only_labels = ["git diff --check", "parse package.json", "PRD test S1: npm test", "npm test; touch x"]
    checks = Attempt([success(**ran(passed=labels + only_labels))]).judged().checks
    (tmp_path / "apps/it's; $x").mkdir(parents=True)
    script = 'npm() { echo "${PWD##*/}: $*"; }\n' + "\n".join(checks)
    printed = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines() == [f"{tmp_path.name}: run test -- a.js", "it's; $x: run lint"]


def test_a_refused_push_gives_the_words_of_git():
    verdict = Attempt(REFUSED_PUSH, pushes=True).judged()
    assert (verdict.reason, verdict.pushed) == ("The push failed: remote: protected branch", False)
    assert "Rebase" not in text_of(verdict)


def test_the_fuller_account_of_a_refused_push_is_kept():
    early = (
        '[git] push -u origin baro/x failed (best-effort): repository command "git push" git exited with code 1\n'
        "remote: protected branch   \n ! [remote rejected] (pre-receive hook declined)\n (cwd: /repo)"
    )
    verdict = Attempt([log("_git", early), *REFUSED_PUSH], pushes=True).judged()
    assert verdict.reason.endswith(
        ": remote: protected branch ! [remote rejected] (pre-receive hook declined)"
    )


@pytest.mark.parametrize(
    ("attempt", "pushed", "why"),
    [
        (Attempt(LOGGED_OUT_OF_GH), True, "gh pr create failed: please run gh auth login"),
        (
            Attempt([log("_finalizer", "[finalizer] `gh` not found on PATH; skipping PR creation")]),
            False,
            "`gh` not",
        ),
        (Attempt([success()], "[git] no origin remote — skipping push"), False, "no remote named origin"),
        (Attempt([success()]), False, "did not say why"),
    ],
)
def test_a_missing_pull_request_has_a_reason(attempt, pushed, why):
    verdict = attempt.judged(pushes=True)
    assert why in verdict.no_pr_reason
    assert verdict.pushed == pushed
    assert attempt.judged(pushes=False).no_pr_reason is None


def test_a_failed_merge_is_not_called_a_push():
    error = "story S1 conflicts with already-merged work"
    merge = [
        line("merge_failed", id="S1", error=error),
        line("push_status", id="S1", success=False, error=error),
    ]
    attempt = Attempt([*merge, failure(f"{INCOMPLETE}S1 ({error})")])
    assert error in attempt.judged().reason
    assert "push" not in text_of(attempt.judged()) + str(attempt.folded().milestones)


def test_a_failure_names_the_withheld_variable_that_it_mentions():
    verdict = Attempt([failed_check("KeyError: 'STRIPE_KEY'")]).judged(
        withheld=["STRIPE_KEY", "KEY", "GH_TOKEN"]
    )
    assert (verdict.missing_env, verdict.cause) == (["STRIPE_KEY"], "elsewhere")
    assert "STRIPE_KEY" in verdict.hint
    assert "passEnv" in verdict.hint


def test_a_lost_login_names_the_withheld_keys_of_agents():
    verdict = Attempt(stderr=f"{INTAKE}Invalid API key").judged(withheld=["ANTHROPIC_API_KEY", "STRIPE_KEY"])
    assert verdict.missing_env == ["ANTHROPIC_API_KEY"]


def test_a_verdict_is_small_however_much_failed():
    errors = [line("story_error", id=f"S{n}", error="失败" * 999) for n in range(300)]
    verdict = Attempt([*errors, *failed_story("失败" * 9999, abort_code="码" * 999)]).judged()
    assert len(verdict.reason) <= 500
    assert len(msgspec.json.encode(verdict)) < 12_000
