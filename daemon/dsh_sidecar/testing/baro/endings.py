"""baro's words for each way that a run can end."""

import re
from dataclasses import dataclass, field

from dsh_sidecar.testing.baro.scenario import Ending, Story
from dsh_sidecar.testing.baro.verification import WHITESPACE_CHECK, Check

FORCED_CHECKS: dict[Ending, Check] = {
    "verification_failed": Check("npm run test", "failed", "1 failing: index exports are incomplete"),
    "unverified": Check("PRD test S1: npm test", "skipped", "package.json does not declare script 'test'"),
    "untested": Check(WHITESPACE_CHECK, "passed"),
}

_REASONS: dict[Ending, str] = {
    "contract_open": "global goal is not satisfied (G-A1): 1 open invariant(s)",
    "goal_rejected": "global goal is not satisfied (G-A1): 1 rejected invariant(s)",
    "failed": "goal completion attestation timed out",
}

_CAPACITY_CODES = {
    "session_limit": r"session limit",
    "quota_exhausted": r"quota|out of credits|credit balance",
    "rate_limited": r"rate.?limit|too many requests",
    "overloaded": r"overloaded",
}


@dataclass
class Failure:
    error: str
    # None for a story that would not merge.
    kind: str | None = "execution"
    code: str | None = None

    def __str__(self) -> str:
        return f"{self.error} [{self.kind}]" if self.kind else self.error


@dataclass
class Verdict:
    merged: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    unstarted: list[str] = field(default_factory=list)
    reason: str | None = None
    code: str | None = None
    # None where the run did not get as far as verification.
    verification: str | None = None
    checks: list[Check] = field(default_factory=list)


def failure_of(story: Story, llm: str, ending: Ending) -> Failure | None:
    if words := story.limit or story.agent_error:
        code = next((code for code, known in _CAPACITY_CODES.items() if re.search(known, words, re.I)), None)
        if llm == "codex":
            return Failure("non-zero exit 1", "transport" if code else "execution", code or "model_error")
        if code or story.limit:
            error = f"claude provider capacity unavailable (result:success): {words}"
            return Failure(error, "transport", code or "rate_limited")
        return Failure("claude reported isError on result:success")
    if story.error:
        return Failure(story.error, code=ending if ending in ("token_ceiling", "rate_limited") else None)
    return None


def intake_failed(words: str, llm: str) -> str:
    said = f"[run-conversation] Claude dialogue provider reported an error: {words}"
    if llm == "codex":
        events = [
            f'[codex-dialogue] diagnostic codex_event={e} message="{words}"' for e in ("error", "turn.failed")
        ]
        said = "\n".join([*events, "[run-conversation] Codex dialogue provider failed"])
    return f"Error: conversation failed: conversation exited with code 1: {said}"


def planning_failed() -> Verdict:
    return Verdict(reason="progressive planning failed: planner_failed: no valid JSON object in response")


def stories_incomplete(merged: list[str], failed: dict[str, Failure], unstarted: list[str]) -> Verdict:
    listed = ", ".join([*(f"{story} ({f})" for story, f in failed.items()), *unstarted])
    codes = {failure.code for failure in failed.values()}
    # One story that never started is enough for baro to lose the code.
    code = codes.pop() if len(codes) == 1 and not unstarted else None
    reason = f"collective run stopped with incomplete stories: {listed}"
    return Verdict(merged, list(failed), unstarted, reason, code)


def all_merged(ending: Ending, merged: list[str], checks: list[Check], *, newer: bool) -> Verdict:
    status, reason = "passed", _REASONS.get(ending)
    if failed := [check.command for check in checks if check.status == "failed"]:
        status, reason = "failed", f"verification failed: {failed[0]}"
    elif skipped := [check.command for check in checks if check.status == "skipped"]:
        status, reason = "skipped", f"objective verification incomplete: skipped {', '.join(skipped)}"
    elif (newer or ending == "untested") and {check.command for check in checks} == {WHITESPACE_CHECK}:
        status = "skipped"
    return Verdict(merged, reason=reason, verification=status, checks=checks)
