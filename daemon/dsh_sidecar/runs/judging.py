"""Our own word on an attempt, beside baro's: what `setup` and `check` showed, and what follows from a verdict."""

import re
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from dsh_sidecar.baro.verdict import StopCause, Verdict, is_completed, name_missing_variables
from dsh_sidecar.lanes.next_move import Fate
from dsh_sidecar.protocol.review import ChangedFile
from dsh_sidecar.protocol.runs import Classification
from dsh_sidecar.runs.jobs import KeeperStatus
from dsh_sidecar.runs.launcher import SCRIPT_LIMIT_MS
from dsh_sidecar.text import counted, duration, one_line, plain, tail_bytes

_FAILED_WORK = (
    *("verification_failed", "goal_rejected", "stories_failed", "planning_failed"),
    *("token_ceiling", "failed", "no_result"),
)
# How a test command fails on a base that lacks the tests, because the run itself added them.
_NOTHING_TO_RUN = (
    r"(?i)ENOENT|no such file|not found|could not find|missing script|no tests? (ran|target)|no rule to make"
)
_STOPS: dict[StopCause, tuple[Classification, str]] = {
    "cancelled": ("cancelled", "The run was cancelled"),
    "timeout": ("limit_reached", "timeoutMs ran out"),
    "cost": ("limit_reached", "maxCostUsd was spent"),
    "interrupted": ("interrupted", "The machine restarted, or the run's keeper was stopped,"),
}


class ScriptEnd(NamedTuple):
    command: str
    status: KeeperStatus
    output: str

    @property
    def stopped(self) -> StopCause | None:
        """Its own time limit is a failure of the script, and no stop of the run."""
        return None if self._is_overdue else self.status.stopped

    @property
    def has_passed(self) -> bool:
        return self.status.exit_code == 0 and not self.status.stopped

    @property
    def failure(self) -> str:
        how = (
            f"did not end within {duration(SCRIPT_LIMIT_MS)}"
            if self._is_overdue
            else f"exited with {self.status.exit_code}"
        )
        return f"`{one_line(self.command, 200)}` {how}"

    @property
    def details(self) -> list[str]:
        output = plain(self.output).strip()
        return [f"Its output ends:\n{tail_bytes(output, 1400)}"] if output else []

    @property
    def _is_overdue(self) -> bool:
        return self.status.stop_cause == "timeout" and (self.status.active_ms or 0) >= SCRIPT_LIMIT_MS


def stopped(cause: StopCause, when: str) -> Verdict:
    classification, words = _STOPS[cause]
    return Verdict(classification, f"{words} {when}.")


def after_setup(end: ScriptEnd, withheld: Collection[str]) -> Verdict | None:
    if end.stopped:
        return stopped(end.stopped, "during `setup`")
    if end.has_passed:
        return None
    verdict = Verdict(
        "setup_failed", f"The `setup` command {end.failure}, so baro was not started.", details=end.details
    )
    name_missing_variables(verdict, withheld)
    return verdict


def is_checkable(verdict: Verdict) -> bool:
    """Whether all the work is there, so that our own check can settle it."""
    return is_completed(verdict.classification) or verdict.classification == "unverified"


def after_check(verdict: Verdict, end: ScriptEnd, withheld: Collection[str]) -> Verdict:
    if end.stopped:
        stop = stopped(end.stopped, "before `check` had tested the work")
        return replace(verdict, classification=stop.classification, reason=stop.reason, cause="elsewhere")
    if not end.has_passed:
        reason = f"The merged work fails the `check` command: {end.failure}."
        failed = replace(
            verdict, classification="verification_failed", reason=reason, cause="work", details=end.details
        )
        name_missing_variables(failed, withheld)
        return failed
    passed = f"The check `{one_line(end.command, 200)}` passed."
    if verdict.classification in ("succeeded", "contract_open"):
        return replace(verdict, reason=f"{verdict.reason} {passed}")
    if verdict.is_goal_open:
        reason = f"{passed} But baro could not prove the whole goal."
        return replace(verdict, classification="contract_open", reason=reason, cause="work")
    return replace(
        verdict, classification="succeeded", reason=f"Every story merged. {passed}", cause="work", details=[]
    )


def after_base_check(verdict: Verdict, end: ScriptEnd) -> Verdict:
    """A failure on a broken base teaches nothing. The goal may be to mend it, so another lane may still try."""
    said = "\n".join(verdict.details)
    has_new_tests = re.search(_NOTHING_TO_RUN, end.output) and not re.search(_NOTHING_TO_RUN, said)
    if end.has_passed or end.stopped or has_new_tests:
        return verdict
    return replace(verdict, reason=f"{verdict.reason} (The base fails in the same check.)", cause="elsewhere")


def on_full_disk(verdict: Verdict) -> Verdict:
    """The workspace is on the disk that refused the keeper's writes, so a failure says nothing of the work."""
    if fate_of(verdict) not in ("failed", "broken"):
        return verdict
    reason = f"The disk filled up while baro worked. {verdict.reason}"
    return replace(verdict, classification="interrupted", reason=reason, cause="elsewhere")


def within(verdict: Verdict, subdirectory: str, files: list[ChangedFile]) -> Verdict:
    """baro tests only the directory that it works in."""
    outside = [file.path for file in files if subdirectory and not file.path.startswith(f"{subdirectory}/")]
    if not outside or not is_completed(verdict.classification):
        return verdict
    reason = (
        f"Only {subdirectory} was tested, and {counted(len(outside), 'file')} outside it changed, "
        f"such as {one_line(outside[0], 120)}. A `check` command would cover the whole repository."
    )
    return replace(verdict, classification="untested", reason=reason, cause="elsewhere")


def not_brought_home(verdict: Verdict, cause: str, *, is_whole: bool) -> Verdict:
    """`is_whole` means that the work is safe in its workspace, and that nothing was left to check."""
    verdict = replace(
        verdict, details=[f"The work could not be brought into the repository. {cause}", *verdict.details]
    )
    if is_whole or not is_checkable(verdict):
        return verdict
    reason = f"baro finished, but its work could not be brought into the repository and checked. {cause}"
    return replace(verdict, classification="unverified", reason=reason, cause="elsewhere", details=[])


def fate_of(verdict: Verdict) -> Fate:
    if verdict.classification == "interrupted":
        return "interrupted"
    if verdict.refusal:
        return "refused"
    if verdict.cause == "lane":
        return "broken"
    # No other lane would have the variable either.
    return "failed" if verdict.classification in _FAILED_WORK and not verdict.missing_env else "final"
