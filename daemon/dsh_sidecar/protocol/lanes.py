"""The lanes, the queue's pauses, and what was spent."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params

Moment = Annotated[int, Meta(ge=0, le=2**53)]
HoldReason = Literal["rate_limit", "login", "credentials", "paused", "after"]


class Hold(Message):
    """Why a run or a lane waits. Without `until`, it waits for a person or for another run."""

    reason: HoldReason
    until: int | None = None
    # A sentence that also says what would end the wait.
    text: str = ""
    # The lanes, the variables or the run that it waits for.
    names: list[str] = field(default_factory=list)
    # Nothing but `resume` is sure to end it.
    needs_person: bool = False


class PauseQueue(Params):
    """Without `lane`, no queued run starts in any lane. Runs under way go on."""

    lane: Name | None = None


class ResumeQueue(PauseQueue):
    """A run that lacks a credential takes it from `env`, or else from the caller's environment."""

    env: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"ResumeQueue(lane={self.lane!r}, env_names={list(self.env)})"


class LaneReport(Message):
    """`probing`: its pause is over, and one run tries it before the rest. A figure is null with no history."""

    name: str
    state: Literal["ready", "paused", "probing"]
    hold: Hold | None
    running: int
    attempts: int
    pass_rate: float | None
    cost_per_solved_usd: float | None
    mean_active_ms: int | None
    # Of its passes, the share that was then landed.
    landed_share: float | None


class LaneList(Message):
    """`isPaused` is the whole queue's pause."""

    lanes: list[LaneReport]
    is_paused: bool
    running: int
    queued: int


class GetUsage(Params):
    since: Moment | None = None
    until: Moment | None = None
    by: Literal["repo", "lane", "day"] = "repo"


class UsageRow(Message):
    """`costUsd` is `reportedUsd` plus `pricedUsd`. It lacks the cost of `unknownCostRuns` runs."""

    key: str
    runs: int
    solved: int
    landed: int
    cost_usd: float
    cost_per_solved_usd: float | None
    reported_usd: float
    priced_usd: float
    unknown_cost_runs: int


class UsageTable(Message):
    """A run that tried two lanes counts in both rows, and once in `total`."""

    rows: list[UsageRow]
    total: UsageRow
