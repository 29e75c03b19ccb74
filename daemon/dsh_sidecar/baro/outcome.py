"""Decides how a run ended. baro gives its reasons as prose, so text that we do not know is an error."""

import re
from typing import Literal

from dsh_sidecar.baro.state import Folded
from dsh_sidecar.protocol.runs import Classification, StopReason

# Why we stopped baro. `lingering` is a baro that reported its result and then did not exit.
StopCause = Literal["cancelled", "timeout", "cost", "interrupted", "lingering"]

_STOPPED: dict[StopCause | None, Classification] = {
    "cancelled": "cancelled",
    "timeout": "limit_reached",
    "cost": "limit_reached",
    "interrupted": "interrupted",
}
_STOP_REASONS: dict[Classification, StopReason] = {
    "cancelled": "aborted",
    "succeeded": "completed",
    "contract_open": "completed",
    "token_ceiling": "max-tokens",
}
_OPEN = re.compile(
    r"global goal is not satisfied( \([^()]*\))?: \d+ open invariant\(s\)(, \d+ ledger protocol issue\(s\))?"
)
_REJECTED = re.compile(r"(^|; )global goal is not satisfied.*\brejected invariant")
_CAPACITY_CODES = ("session_limit", "quota_exhausted", "rate_limited", "overloaded", "capacity_unavailable")
_CAPACITY_WORDS = re.compile(r"capacity unavailable|API Error: (429|529)|rate limit (exceeded|reached)", re.I)
_LOGIN_WORDS = re.compile(
    r"invalid api key|run /login|not logged in|requires \w+_API_KEY|API Error: 401", re.I
)


def classify(state: Folded, stopped: StopCause | None) -> Classification:
    """The first match wins. `state` holds no `done` that came after the stop."""
    done = state.done
    if done is None:
        return _STOPPED.get(stopped, "no_result")
    reason = done.abort_reason
    all_merged = bool(done.stats.stories_completed) and not done.stats.stories_skipped
    verified = done.verification_status == "passed"
    table: list[tuple[object, Classification]] = [
        (done.success, "succeeded"),
        (done.abort_code == "token_ceiling", "token_ceiling"),
        (all_merged and verified and not done.abort_code and _OPEN.fullmatch(reason), "contract_open"),
        (_REJECTED.search(reason), "goal_rejected"),
        (reason.startswith("run push failed"), "push_failed"),
        (
            done.verification_status == "failed" or reason.startswith("verification failed"),
            "verification_failed",
        ),
        (
            done.verification_status == "skipped" or reason.startswith("objective verification inc"),
            "unverified",
        ),
        (done.stats.stories_skipped or "stopped with incomplete stories" in reason, "stories_failed"),
        (reason.startswith("progressive planning failed"), "planning_failed"),
    ]
    return next((classification for holds, classification in table if holds), "failed")


def stop_reason(classification: Classification) -> StopReason:
    return _STOP_REASONS.get(classification, "error")


def provider_fault(
    state: Folded, classification: Classification, stderr: str
) -> Literal["rate_limit", "login"] | None:
    """Whether the model's provider ended the run. baro often leaves out the code, so its words count too."""
    if classification not in ("no_result", "stories_failed", "planning_failed", "failed"):
        return None
    code, words = (state.done.abort_code, state.done.abort_reason) if state.done else (None, stderr)
    if code == "authentication_failed" or _LOGIN_WORDS.search(words):
        return "login"
    return "rate_limit" if code in _CAPACITY_CODES or _CAPACITY_WORDS.search(words) else None
