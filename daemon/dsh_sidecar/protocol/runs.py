"""A run as clients see it, and the params of the `run.*` methods. Times are Unix milliseconds."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Params

RunState = Literal["queued", "running", "waiting", "finished"]
Phase = Literal["intake", "architect", "planning", "executing", "finalizing"]
StoryState = Literal["pending", "running", "suspended", "merged", "failed", "stopped", "dropped"]
StopReason = Literal["completed", "aborted", "error", "max-tokens"]
Classification = Literal[
    "cancelled",
    "limit_reached",
    "interrupted",
    "no_result",
    "succeeded",
    "token_ceiling",
    "contract_open",
    "goal_rejected",
    "push_failed",
    "verification_failed",
    "unverified",
    "stories_failed",
    "planning_failed",
    "failed",
]

_MONTH_MS = 31 * 24 * 3600 * 1000
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Wait = Annotated[int, Meta(ge=0, le=_MONTH_MS)]
Timeout = Annotated[int, Meta(gt=0, le=_MONTH_MS)]
Dollars = Annotated[float, Meta(gt=0, le=1e9)]
Words = Annotated[str, Meta(min_length=1, max_length=8000)]


class Story(Message):
    """One unit of baro's plan. `stopped` was under way when the run ended; `dropped` was replanned away."""

    id: str
    title: str
    state: StoryState = "pending"
    depends_on: list[str] = field(default_factory=list)
    error: str | None = None


class Milestone(Message, gc=False):
    """A line of the run's log. `seq` counts from 1, so a reader can tell which lines it has seen."""

    seq: int
    at: int
    type: str
    text: str


class Progress(Message):
    completed: int = 0
    total: int = 0


class Usage(Message):
    """A lower bound: baro does not report every model call, and some lanes report no cost."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class Question(Message):
    """Something baro asked. At `expiresAt`, baro is left to decide."""

    id: str
    text: str
    expires_at: int | None = None
    answer: str | None = None
    settled: Literal["answered", "left_to_baro"] | None = None


class RunWarning(Message):
    code: Literal["dirty_tree", "stalled", "output_dropped"]
    text: str


class Outcome(Message):
    """How a run ended. `text` is the report for a model or a person, at most 4 KiB."""

    stop_reason: StopReason
    classification: Classification
    abort_code: str | None
    stories_completed: int
    commits: int
    branch: str | None
    pr_url: str | None
    text: str
    # Set when the provider, not the work, ended the run: it says nothing about skill.
    provider_fault: Literal["rate_limit", "login"] | None = None
    # How long baro ran, without time in the queue or with the machine asleep.
    active_ms: int | None = None


class Origin(Params):
    """Who a run was started for."""

    session_id: Name | None = None
    background: bool = False
    route_id: Name | None = None
    lane: Name | None = None


class Run(Message):
    run_id: str
    label: str
    cwd: str
    state: RunState
    phase: Phase
    activity: str
    progress: Progress
    stories: list[Story]
    milestones: list[Milestone]
    usage: Usage
    question: Question | None
    warnings: list[RunWarning]
    origin: Origin
    created_at: int
    started_at: int | None
    finished_at: int | None
    expected_ms: int | None
    # Only the names of `env` are kept, so `run.retry` needs their values again.
    env_names: list[str]
    stream_path: str
    baro_log_path: str | None
    outcome: Outcome | None


class BaroSettings(Params, kw_only=True):
    """How baro is run. What is left out falls back on config.toml."""

    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)
    local_only: bool = True
    dispose_grace_ms: Wait = 5000
    question_timeout_ms: Wait | None = None
    timeout_ms: Timeout | None = None
    max_cost_usd: Dollars | None = None


class StartRun(BaroSettings):
    """A repeated `requestId` returns the same run."""

    goal: str
    cwd: str
    label: str | None = None
    request_id: Name | None = None
    origin: Origin = field(default_factory=Origin)

    def __repr__(self) -> str:
        # `env` holds credentials, and people paste logs into bug reports.
        return f"StartRun(cwd={self.cwd!r}, env_names={list(self.env)})"


class RunRef(Params):
    """`runId` may be any unique prefix."""

    run_id: Name


class RetryRun(RunRef):
    env: dict[str, str] = field(default_factory=dict)
    request_id: Name | None = None

    def __repr__(self) -> str:
        return f"RetryRun(run_id={self.run_id!r}, env_names={list(self.env)})"


class AnswerRun(RunRef):
    text: Words


class SendToStory(RunRef):
    story_id: Name
    text: Words


class ListRuns(Params):
    """Newest first. For the next page, pass the last `runId` as `before`."""

    state: RunState | Literal["live"] | None = None
    cwd: str | None = None
    session_id: Name | None = None
    before: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
    # Leaves out the stories and the milestones.
    brief: bool = False


class WatchRuns(Params):
    run_id: Name | None = None


class RunList(Message):
    runs: list[Run]


class RunsChanged(Message):
    """`runs` are those that changed. `keep` is every run now in the feed, newest first."""

    runs: list[Run]
    keep: list[str]


class CleanRuns(Params):
    """Without `olderThanDays`, the retention limits of config.toml apply."""

    older_than_days: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Leftovers(Message):
    """What baro left in one repository. None of it is deleted."""

    repository: str
    worktrees: list[str]
    branches: list[str]


class Cleaned(Message):
    runs_removed: int
    bytes_freed: int
    leftovers: list[Leftovers]
