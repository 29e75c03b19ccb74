"""Decides how an attempt ended, and why. baro gives its reasons as prose, so text that we do not know is an error."""

import re
from collections.abc import Collection
from typing import Literal

from msgspec import field

from dsh_sidecar.baro import checks, limits
from dsh_sidecar.baro.events import Check, Done
from dsh_sidecar.baro.limits import Refusal
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.protocol.runs import Classification, StopReason
from dsh_sidecar.stored import Stored
from dsh_sidecar.text import head_bytes, one_line, plain, tail_bytes

# Why we stopped baro. `lingering` is a baro that reported its result and then did not exit.
StopCause = Literal["cancelled", "timeout", "cost", "interrupted", "lingering"]
# What an ending tells about. Only `work` is a verdict on the work, and so on the lane's skill.
# `lane` cannot work as it is set up. `elsewhere` is a stop, a refusal, the machine, or work that nothing tested.
Cause = Literal["work", "lane", "elsewhere"]


class Verdict(Stored):
    classification: Classification
    reason: str
    cause: Cause = "elsewhere"
    # Evidence, the most telling first. An entry may have several lines.
    details: list[str] = field(default_factory=list)
    hint: str | None = None
    abort_code: str | None = None
    refusal: Refusal | None = None
    # The withheld variables that the failure mentions or, for a login, that may have been the key.
    missing_env: list[str] = field(default_factory=list)
    # What verification ran, for a shell in baro's working directory.
    checks: list[str] = field(default_factory=list)
    failed_checks: list[str] = field(default_factory=list)
    # baro could not prove the whole goal, whatever else went wrong.
    is_goal_open: bool = False
    pushed: bool = False
    pr_url: str | None = None
    # Set when a push was wanted and there is no pull request.
    no_pr_reason: str | None = None


_REASON_LENGTH = 500
_STOPPED: dict[StopCause | None, tuple[Classification, str]] = {
    "cancelled": ("cancelled", "The run was cancelled before baro finished."),
    "timeout": ("limit_reached", "timeoutMs ran out before baro finished."),
    "cost": ("limit_reached", "maxCostUsd was spent before baro finished."),
    "interrupted": (
        "interrupted",
        "The machine restarted, or the run's keeper was stopped, before baro finished.",
    ),
}
_STOP_REASONS: dict[Classification, StopReason] = {
    "cancelled": "aborted",
    "succeeded": "completed",
    "untested": "completed",
    "contract_open": "completed",
    "token_ceiling": "max-tokens",
}
_OF_THE_WORK = (
    *("succeeded", "contract_open", "goal_rejected", "verification_failed"),
    *("stories_failed", "planning_failed", "token_ceiling", "failed"),
)
_REFUSALS = {
    "limit": "The model's provider refused the work at a usage limit",
    "overload": "The model's provider is rate limited or overloaded",
    "login": "The agent CLI is not logged in",
    "credit": "The account with the model's provider is out of credit",
}

_UNSATISFIED = r"global goal is not satisfied"
_OPEN = rf"{_UNSATISFIED}(?: \([\w ,.:-]*\))?: \d+ open invariant\(s\)(?:, \d+ ledger protocol issue\(s\))?"
_REJECTED = r"\brejected invariant"
_PUSH_FAILED = r"run push failed"
_CHECK_FAILED = r"verification failed"
_CHECK_SKIPPED = r"objective verification incomplete"
_INCOMPLETE = r"collective run stopped with incomplete stories:?"
_UNPLANNED = r"progressive planning failed"
_ERROR_START = r"(?m:^[Ee]rror: )"
_NO_REMOTE = r"no origin remote"
# baro's words for what no other try at the goal would mend, and what would.
_FAULTS: list[tuple[str, Cause, str]] = [
    (
        r"needs an OS sandbox",
        "lane",
        "baro runs this agent on Linux only without a sandbox. Use another lane, or set BARO_UNSAFE_NO_SANDBOX=1.",
    ),
    (
        r"(?:bubblewrap|bwrap|socat)\b[^.|]{0,30}\b(?:missing|not (?:found|installed)|required)"
        r"|(?:needs|requires|install) (?:bubblewrap|bwrap|socat)"
        r"|sandbox (?:is unavailable|(?:could not|failed to) start)",
        "lane",
        "The agents' sandbox cannot start. Install bubblewrap and socat.",
    ),
    (
        r"process could not start|spawn [\w-]+ ENOENT",
        "lane",
        "An agent CLI is missing from PATH. Install it, or use another lane.",
    ),
    (r"Cannot start baro", "lane", "Install baro, or correct `command`."),
    (
        r"(?m:^Usage: )|For more information, try '--help'",
        "lane",
        "baro refused its command line. Check `args`.",
    ),
    (r"Failed to acquire session lock", "elsewhere", "Remove baro.lock from the repository's files."),
    (
        r"goal cannot be satisfied as stated",
        "elsewhere",
        "Restate the goal so that it answers baro's question.",
    ),
    (r"provider transport failed", "elsewhere", "The model's provider cannot be reached. Check the network."),
    (r"Orchestrator terminated", "elsewhere", "baro's orchestrator died. Retry: what had merged is kept."),
]
_MACHINE_CODES = (
    *("request_timeout", "connection_failed", "connection_reset", "dns_failed", "tls_failed"),
    *("network_unavailable", "sandbox_denied", "tool_unavailable", "process_spawn_failed", "process_killed"),
    *("worktree_unavailable", "evaluator_unavailable"),
)
_AGENT_KEYS = r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|OPENCODE|JIGJOY|BARO)_"

# All that this module reads, for masking to spare.
PHRASES = [
    *(_OPEN, _UNSATISFIED, _REJECTED, _PUSH_FAILED, _CHECK_FAILED, _CHECK_SKIPPED, _INCOMPLETE, _UNPLANNED),
    *(_ERROR_START, _NO_REMOTE, *(words for words, _, _ in _FAULTS)),
]


def is_completed(classification: Classification) -> bool:
    return stop_reason(classification) == "completed"


def stop_reason(classification: Classification) -> StopReason:
    return _STOP_REASONS.get(classification, "error")


def judge(
    state: Folded,
    *,
    stopped: StopCause | None,
    exit_code: int | None,
    stderr: str,
    pushes: bool,
    now: int,
    zone: str | None = None,
    withheld: Collection[str] = (),
) -> Verdict:
    """`state` holds no `done` that came after the stop. `zone` is the submitter's `TZ`."""
    stderr = plain(stderr).strip()
    if state.done:
        verdict = _reported(state, state.done)
    elif stopped in _STOPPED:
        verdict = Verdict(*_STOPPED[stopped], details=_story_lines(state))
    else:
        verdict = _unreported(state, exit_code, stderr)
    if verdict.classification in ("no_result", "stories_failed", "planning_failed", "failed"):
        _look_past_the_work(verdict, _final_errors(state, stderr), now, zone)
    if not is_completed(verdict.classification):
        name_missing_variables(verdict, withheld)
    verdict.pr_url = state.pr_url
    if pushes:
        _note_publishing(verdict, state, stderr)
    verdict.reason = one_line(verdict.reason, _REASON_LENGTH)
    return verdict


def _classify(done: Done) -> Classification:
    """The first match wins."""
    reason, status, ran = done.abort_reason, done.verification_status, done.verification.commands
    all_merged = done.stats.stories_completed and not done.stats.stories_skipped
    is_open = all_merged and status == "passed" and not done.abort_code and re.fullmatch(_OPEN, reason)
    # A baro that says nothing of its verification is taken at its word.
    is_untested = status == "skipped" or (ran is not None and not checks.has_test(ran))
    table: list[tuple[object, Classification]] = [
        (done.success and status == "failed", "verification_failed"),
        ((done.success or is_open) and is_untested, "untested"),
        (done.success, "succeeded"),
        (done.abort_code == "token_ceiling", "token_ceiling"),
        (is_open, "contract_open"),
        (re.search(rf"(^|; ){_UNSATISFIED}.*{_REJECTED}", reason), "goal_rejected"),
        (re.match(_PUSH_FAILED, reason), "push_failed"),
        (status == "failed" or re.match(_CHECK_FAILED, reason), "verification_failed"),
        (status == "skipped" or re.match(_CHECK_SKIPPED, reason), "unverified"),
        (done.stats.stories_skipped or re.search(_INCOMPLETE, reason), "stories_failed"),
        (re.match(_UNPLANNED, reason), "planning_failed"),
    ]
    return next((classification for holds, classification in table if holds), "failed")


def _reported(state: Folded, done: Done) -> Verdict:
    classification, ran = _classify(done), done.verification.commands or ()
    said = done.abort_reason or "baro gave no reason"
    passed, failed = _named(ran, "passed"), _named(ran, "failed")
    errors = [f"{story.id} ({story.error})" for story in state.stories.values() if story.state == "failed"]
    stories = ", ".join(errors) or re.sub(_INCOMPLETE, "", said).strip()
    also_passed = f" These passed: {passed}." if passed else ""
    reasons: dict[Classification, str] = {
        "succeeded": f"Every story merged, and verification passed: {passed}."
        if passed
        else "baro succeeded.",
        "untested": "No test covered the work: "
        + (f"verification ran only {passed}." if passed else "verification ran nothing.")
        + ("" if done.success else f" Nor could baro prove the whole goal: {said}."),
        "contract_open": f"The work merged and passed verification, but the goal is not proven: {said}.",
        "token_ceiling": f"A story ran out of context: {stories}.",
        "goal_rejected": f"baro's review judged that the goal is NOT met: {said}.",
        "push_failed": f"The push failed: {state.push_refusal or state.push_error or said}",
        "verification_failed": f"The merged work fails {failed or f'its checks: {said}'}.{_last_words(ran)}",
        "unverified": f"baro could not run {_named(ran, 'skipped') or f'every check: {said}'}.{also_passed}",
        "stories_failed": f"Some stories were left incomplete: {stories}.",
        "planning_failed": f"baro could not plan the goal: {re.sub(f'^{_UNPLANNED}: ', '', said)}",
    }
    return Verdict(
        classification,
        reasons.get(classification, f"baro failed: {said}"),
        cause="work" if classification in _OF_THE_WORK else "elsewhere",
        details=_check_lines(ran) + ([] if done.success else _story_lines(state)),
        hint="Split the goal into smaller ones." if classification == "token_ceiling" else None,
        abort_code=done.abort_code,
        checks=checks.shell_commands(ran),
        failed_checks=checks.shell_commands(check for check in ran if check.status == "failed"),
        is_goal_open=bool(re.search(_UNSATISFIED, done.abort_reason)),
    )


def _unreported(state: Folded, exit_code: int | None, stderr: str) -> Verdict:
    if exit_code is None:
        how = "did not start"
    else:
        how = f"was killed by signal {-exit_code}" if exit_code < 0 else f"exited with code {exit_code}"
    # Neither the usage that follows a bad flag, nor more of a worker's log than its last line.
    error = re.sub(r"\[cli\] .* \| ", "", _last_error(stderr).partition("\n\n")[0])
    return Verdict(
        "no_result",
        f"baro {how}, and gave no result" + (f": {error}" if error else "."),
        details=([f"baro's stderr ends:\n{tail_bytes(stderr, 1100)}"] if stderr else [])
        + _story_lines(state),
    )


def _last_error(stderr: str) -> str:
    """baro ends a failure with a message that may span lines. What comes before it is only a log."""
    log, *errors = re.split(_ERROR_START, stderr)
    # A message can hold a worker's own `Error:` line.
    return " ".join(errors) if errors else log.rpartition("\n")[2]


def _final_errors(state: Folded, stderr: str) -> list[str]:
    if not state.done:
        return [_last_error(stderr)]
    reason = state.done.abort_reason
    # Such a reason lists the stories, each with its last error in brackets.
    listed = re.findall(r"[:,] \S+ \((.*?)(?: \[\w+\])?\)(?=, \S+(?: \(|,|$)|$)", reason)
    own = listed if listed and re.match(_INCOMPLETE, reason) else [reason]
    return [story.error or "" for story in state.stories.values() if story.state == "failed"] + own


def _look_past_the_work(verdict: Verdict, errors: list[str], now: int, zone: str | None) -> None:
    """A failure may be the provider's, the lane's or the machine's."""
    if refusal := limits.read_refusal(errors, verdict.abort_code, now, zone):
        verdict.refusal, verdict.cause = refusal, "elsewhere"
        verdict.reason = _REFUSALS[refusal.kind] + (f": {refusal.words}" if refusal.words else ".")
        return
    if verdict.abort_code in _MACHINE_CODES:
        verdict.cause = "elsewhere"
    for words, cause, hint in _FAULTS:
        if any(re.search(words, re.split(limits.QUOTED, error)[0]) for error in errors):
            verdict.cause, verdict.hint = cause, hint
            return


def name_missing_variables(verdict: Verdict, withheld: Collection[str]) -> None:
    words = set(re.findall(r"\w+", " ".join([verdict.reason, *verdict.details])))
    is_login = verdict.refusal and verdict.refusal.kind == "login"
    verdict.missing_env = sorted(n for n in withheld if n in words or (is_login and re.match(_AGENT_KEYS, n)))
    if verdict.missing_env:
        names = one_line(", ".join(verdict.missing_env), 200)
        verdict.cause = "elsewhere"
        verdict.hint = (
            f"The run did not get {names}, since credentials are withheld. Name what it needs in `passEnv`."
        )


def _note_publishing(verdict: Verdict, state: Folded, stderr: str) -> None:
    verdict.pushed = state.pushed or bool(state.pr_url and not state.push_error)
    push_error = state.push_error and (state.push_refusal or state.push_error)
    if push_error and verdict.classification != "push_failed":
        verdict.details.append(f"The push failed: {push_error}")
    if state.pr_url:
        return
    if re.search(_NO_REMOTE, stderr):
        verdict.no_pr_reason = "The repository has no remote named origin, so nothing was pushed."
    elif push_error:
        verdict.no_pr_reason = f"The push failed: {push_error}"
    else:
        verdict.no_pr_reason = state.no_pr_reason or "baro ended without opening one, and did not say why."


def _named(ran: Collection[Check], status: str) -> str:
    names = [f"`{check.command}`" for check in ran if check.status == status]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _last_words(ran: Collection[Check]) -> str:
    tail = next((check.tail for check in ran if check.status == "failed"), "")
    # npm adds lines of its own after the test's.
    lines = [line.strip() for line in tail.splitlines() if line.strip() and not line.startswith("npm ")]
    return f" Its output ends: {tail_bytes(' '.join(lines[-3:]), 240)}" if lines else ""


def _check_lines(ran: Collection[Check]) -> list[str]:
    unpassed = sorted((c for c in ran if c.status != "passed"), key=lambda check: check.status != "failed")[
        :5
    ]
    lines = [
        f"`{check.command}` {'did not run' if check.status == 'skipped' else check.status}:\n"
        + tail_bytes(check.tail.strip(), 1200 // len(unpassed))
        for check in unpassed
    ]
    passed = [check.command for check in ran if check.status == "passed"]
    return lines + ([head_bytes(f"Passed: {', '.join(passed)}", 500)] if passed and unpassed else [])


def _story_lines(state: Folded) -> list[str]:
    stories = state.stories.values()
    failed = [story for story in stories if story.state == "failed"]
    lines = [f"{s.id} failed ({s.title}): {one_line(s.error or '', 240)}" for s in failed[:10]]
    unfinished = [s.id for s in failed[10:]]
    unfinished += [s.id for s in stories if s.state in ("pending", "running", "suspended")]
    return lines + ([head_bytes(f"Not finished: {', '.join(unfinished)}", 400)] if unfinished else [])
