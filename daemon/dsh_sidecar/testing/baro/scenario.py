"""What a run is told to do, be it on the simulated baro or on a real one with scripted agents."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Literal

Generation = Literal["0.91", "newer"]
Ending = Literal[
    "succeeded",
    "untested",
    "contract_open",
    "goal_rejected",
    "push_failed",
    "verification_failed",
    "unverified",
    "stories_failed",
    "token_ceiling",
    "rate_limited",
    "planning_failed",
    "failed",
    "no_result",
    "not_logged_in",
    "done_lost",
]

# The `error` and the `limit` of the story that brings an ending about.
_FAILURES: dict[Ending, tuple[str | None, str | None]] = {
    "stories_failed": ("claude reported isError on result:success", None),
    "token_ceiling": ("non-zero exit 1", None),
    "rate_limited": (None, "API Error: 429 rate limit exceeded"),
}
_MERGED = re.compile(r"These stories are already merged, so do not repeat them:\n((?:\s*- .*)+)")


@dataclass
class Story:
    """`says` is what its agent reports. If it fails, its dependents never start."""

    id: str
    title: str
    depends_on: list[str] = field(default_factory=list)
    says: str | None = None
    # Three ways to fail. The first is in baro's words, and the others are in the agent's. Claude flags
    # a limit as one, but baro knows only some words: it leaves the rest out of all but its audit log.
    error: str | None = None
    agent_error: str | None = None
    limit: str | None = None
    # By path from the repository's root; None deletes. By default, one file that no other run writes.
    files: dict[str, str | None] = field(default_factory=dict)
    # A command that its agent runs in the story's worktree, and whose output it shows.
    shell: str | None = None
    # Commands that the plan adds to verification. One that baro does not trust is skipped.
    tests: list[str] = field(default_factory=list)

    @property
    def failure(self) -> str | None:
        return self.limit or self.agent_error or self.error


@dataclass
class Echo:
    """An agent prints a variable of its environment, cut to `keep` characters."""

    name: str
    keep: int | None = None
    stderr: bool = False


@dataclass
class Replay:
    """A recorded stream. A negative `exit_code` is a signal to die of; with None, baro stays alive."""

    path: str | os.PathLike[str]
    stderr: str = ""
    exit_code: int | None = 0


def _three_stories() -> list[Story]:
    return [
        Story("S1", "Add the add helper"),
        Story("S2", "Add the subtract helper"),
        Story("S3", "Export both from the index", ["S1", "S2"]),
    ]


@dataclass(kw_only=True)
class Scenario:
    ending: Ending = "succeeded"
    stories: list[Story] = field(default_factory=_three_stories)
    # Whether the repository's own tests run, and can overrule an ending in which they pass.
    real_tests: bool = False
    # The words with which the first model call fails: a limit, a lost login.
    intake_error: str | None = None
    # What `gh` answers to a run that pushes, which takes a remote named origin and no --local-only.
    pr_url: str = "https://github.example/acme/calc/pull/7"
    gh_error: str | None = None
    # Seconds between steps.
    pace: float = 0
    # Where to wait for a release: intake, architect, planning, a story's id, finalizing, exit.
    hold: list[str] = field(default_factory=list)
    question: str | None = None
    # Lines a second from each held story, and lines at once from each story as it starts.
    chatter: float = 0
    burst: int = 0
    # Booked once for the planner and once for each story started.
    cost_usd: float | None = 0.01
    # Leaves a process that hides from its ancestors and ignores signals.
    stubborn: bool = False
    echo: list[Echo] = field(default_factory=list)
    # Gives 0.91 the --goal-file of the newer generation.
    goal_file: bool = False
    replay: Replay | None = None

    def plan(self, goal: str) -> list[Story]:
        """The stories that the goal does not list as merged. The last fails if the ending needs one to."""
        merged = {
            line.partition(": ")[2].strip() for found in _MERGED.findall(goal) for line in found.split("\n")
        }
        left = [story for story in self.stories if story.title not in merged]
        if self.stories and not left:
            left = [Story("S0", "Check the merged work")]
        ids = {story.id for story in left}
        left = [replace(s, depends_on=[other for other in s.depends_on if other in ids]) for s in left]
        if self.ending in _FAILURES and not any(story.failure for story in left):
            error, limit = _FAILURES[self.ending]
            left[-1] = replace(left[-1], error=error, limit=limit)
        return left

    def refusal_at_intake(self) -> str | None:
        logged_out = "Invalid API key · Please run /login" if self.ending == "not_logged_in" else None
        return self.intake_error or logged_out
