"""The outcome table and the text for the model."""

import pytest

from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.report import Ending, Work, conclude
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.protocol.runs import Question
from tests.support.runs import line

OPEN = "global goal is not satisfied (G-A1): 1 open invariant(s)"
MERGED = {"stats": {"stories_completed": 2, "stories_skipped": 0}, "verification_status": "passed"}


def outcome(*lines, **ending):
    state = Folded()
    fold(state, b"".join(lines), 0)
    return conclude(state, Ending(**ending))


def failure(reason, **fields):
    return line("done", success=False, abort_reason=reason, **(MERGED | fields))


@pytest.mark.parametrize(
    ("done", "classification", "stop_reason"),
    [
        (failure(OPEN), "contract_open", "completed"),
        (failure(OPEN + ", 1 rejected invariant(s)"), "goal_rejected", "error"),
        (failure(OPEN, abort_code="review_timeout"), "failed", "error"),
        (failure(OPEN, stats={"stories_completed": 0}), "failed", "error"),
        (failure(OPEN, stats={"stories_completed": 1, "stories_skipped": 1}), "stories_failed", "error"),
        (
            failure(f"objective verification incomplete: x; {OPEN}", verification_status="skipped"),
            "unverified",
            "error",
        ),
        (failure("run push failed: no"), "push_failed", "error"),
        (failure("a reason from a newer baro"), "failed", "error"),
        (failure("x", abort_code="token_ceiling"), "token_ceiling", "max-tokens"),
        (line("done", **MERGED), "failed", "error"),
    ],
)
def test_only_a_known_open_contract_completes_without_success(done, classification, stop_reason):
    assert (outcome(done).classification, outcome(done).stop_reason) == (classification, stop_reason)


@pytest.mark.parametrize(
    ("stopped", "classification"),
    [
        ("cancelled", "cancelled"),
        ("timeout", "limit_reached"),
        ("interrupted", "interrupted"),
        (None, "no_result"),
    ],
)
def test_a_done_that_came_before_the_stop_stands(stopped, classification):
    assert outcome(stopped=stopped, exit_code=0).classification == classification
    assert outcome(line("done", success=True), stopped=stopped).classification == "succeeded"


def test_a_failed_verification_shows_the_command_and_the_end_of_its_output():
    check = {"command": "npm test", "status": "failed", "tail": "noise\n" * 5000 + "1 failing: exports"}
    text = outcome(failure("verification failed: npm test", verification={"commands": [check]})).text
    assert "`npm test` failed" in text
    assert "1 failing: exports" in text


def test_a_login_failure_comes_with_its_hint_and_says_nothing_of_skill():
    result = outcome(stderr="Error: Invalid API key · Please run /login\n", exit_code=1)
    assert result.provider_fault == "login"
    assert "not logged in" in result.text
    assert "Please run /login" in result.text


def test_a_rate_limit_is_recognised_without_its_code():
    reason = "collective run stopped with incomplete stories: S1 (API Error: 429 rate limit exceeded), S2"
    assert outcome(failure(reason)).provider_fault == "rate_limit"


def test_the_branch_and_the_cost_survive_any_amount_of_failure_text():
    errors = [line("story_error", id=f"S{n}", error="失败" * 999) for n in range(300)]
    text = outcome(
        *errors,
        failure("collective run stopped with incomplete stories: " + "失败" * 9999, abort_code="码" * 999),
        work=Work("baro/work", 3, recovery_branches=[f"baro-recovery/r/S{n}/1" for n in range(300)]),
        questions=[Question("q", "问" * 3000)] * 9,
    ).text
    assert len(text.encode()) <= 4096
    assert text.startswith("baro failed")
    assert "Branch: baro/work, 3 commits." in text
    assert text.endswith("(a lower bound: baro does not report every call).")
