"""What a simulated run is told to do."""

import os
from dataclasses import dataclass, field
from typing import Literal

Ending = Literal[
    "succeeded",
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


@dataclass
class Story:
    """`says` is what its agent reports. With an `error` it fails, and its dependents never start."""

    id: str
    title: str
    depends_on: list[str] = field(default_factory=list)
    says: str | None = None
    error: str | None = None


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
    # Reported unless the run is --local-only. Nothing is really pushed.
    pr_url: str = "https://github.example/acme/calc/pull/7"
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
    # Whether this baro is new enough to have --goal-file.
    goal_file: bool = False
    replay: Replay | None = None
