"""baro's words for each way that a run can end."""

from dataclasses import dataclass

from dsh_sidecar.testing.baro.scenario import Ending

STORY_ERRORS: dict[Ending, str] = {
    "stories_failed": "claude reported isError on result:success",
    "token_ceiling": "non-zero exit 1",
    "rate_limited": "claude provider capacity unavailable: API Error: 429 rate limit exceeded",
}

_REASONS: dict[Ending, str] = {
    "contract_open": "global goal is not satisfied (G-A1): 1 open invariant(s)",
    "goal_rejected": "global goal is not satisfied (G-A1): 1 rejected invariant(s)",
    "push_failed": "run push failed: Rebase conflict detected, push skipped",
    "verification_failed": "verification failed: npm run test",
    "unverified": "objective verification incomplete: skipped npm run test",
    "failed": "goal completion attestation timed out",
}

_CHECKS: dict[Ending, dict[str, str]] = {
    "verification_failed": {"status": "failed", "tail": "1 failing: index exports are incomplete"},
    "unverified": {"status": "skipped", "tail": "package.json does not declare script 'test'"},
}


@dataclass
class Verdict:
    merged: list[str]
    reason: str | None = None
    code: str | None = None
    # The test command's result, where the run got that far.
    check: dict[str, str] | None = None

    def done_fields(self, story_count: int, seconds: int) -> dict[str, object]:
        merged = len(self.merged)
        fields: dict[str, object] = {
            "success": self.reason is None,
            "abort_reason": self.reason,
            "abort_code": self.code,
            "total_time_secs": seconds,
            "stats": {
                "stories_completed": merged,
                "stories_skipped": story_count - merged,
                "total_commits": merged,
                "files_created": merged,
                "files_modified": 0,
            },
        }
        if self.check:
            fields["verification_status"] = self.check["status"]
            fields["verification"] = {
                "verification_id": "verification:1",
                "status": self.check["status"],
                "duration_ms": 1,
                "commands": [{"command": "npm run test", "duration_ms": 1, **self.check}],
            }
        return {name: value for name, value in fields.items() if value is not None}


def planning_failed() -> Verdict:
    return Verdict([], "progressive planning failed: planner_failed: no valid JSON object in response")


def stories_incomplete(
    ending: Ending, merged: list[str], failed: dict[str, str], unstarted: list[str]
) -> Verdict:
    listed = ", ".join([*(f"{story} ({error} [execution])" for story, error in failed.items()), *unstarted])
    # One story that never started is enough for baro to lose the code.
    code = ending if ending in ("token_ceiling", "rate_limited") and not unstarted else None
    return Verdict(merged, f"collective run stopped with incomplete stories: {listed}", code)


def all_merged(ending: Ending, merged: list[str]) -> Verdict:
    return Verdict(merged, _REASONS.get(ending), check=_CHECKS.get(ending, {"status": "passed"}))
