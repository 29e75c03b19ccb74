"""A run as clients see it, and the params of the `run.*` methods. Times are Unix milliseconds."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message, Name, Params
from dsh_sidecar.protocol.lanes import Hold, Moment
from dsh_sidecar.protocol.review import Base, ChangedFile, Review, ReviewNote
from dsh_sidecar.protocol.settings import RunSettings

RunState = Literal["queued", "running", "waiting", "finished"]
Phase = Literal["intake", "architect", "planning", "executing", "finalizing"]
# What a running run is at while baro itself is not at work.
Stage = Literal["preparing", "setup", "checking", "finishing"]
StoryState = Literal["pending", "running", "suspended", "merged", "failed", "stopped", "dropped"]
StopReason = Literal["completed", "aborted", "error", "max-tokens"]
Classification = Literal[
    "cancelled",
    "limit_reached",
    "interrupted",
    "no_result",
    "not_started",
    "setup_failed",
    "succeeded",
    "untested",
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

# What to do after an outcome, as a code that an interface can word in its own language.
NextAction = Literal[
    "nothing",
    "land",
    "test_then_land",
    "revise",
    "retry",
    "retry_later",
    "log_in",
    "pass_credentials",
    "raise_limit",
    "split_goal",
    "fix_setup",
    "push",
]
CostSource = Literal["reported", "priced", "unknown"]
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
    """A lower bound: baro does not report every model call.

    A run's cost is what baro reported or, where it reported none, its tokens at the lane's prices.
    """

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
    code: Literal["dirty_tree", "stalled", "output_dropped", "files_left_out", "cost_unknown"]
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
    reason: str = ""
    next_step: str = ""
    next_action: NextAction = "nothing"
    # The first thousand of `filesChanged`.
    files: list[ChangedFile] = field(default_factory=list)
    files_changed: int = 0
    # The work should have landed by itself, could not, and still awaits review.
    failed_to_land: bool = False


class Attempt(Message):
    """One baro process of a run. `reason` says why it had this lane."""

    lane: str
    reason: str
    classification: Classification | None = None
    cost_usd: float | None = None
    cost_source: CostSource = "unknown"
    provider_fault: Literal["rate_limit", "login"] | None = None
    started_at: int | None = None
    finished_at: int | None = None
    stream_path: str = ""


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
    goal: str = ""
    # The top of the work tree that holds `cwd`.
    repository: str = ""
    # Null while it waits for the run that it follows, and for a run from before workspaces.
    base: Base | None = None
    lane: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    # Null while it is live, and when it left no work.
    review: Review | None = None
    review_note: ReviewNote | None = None
    hold: Hold | None = None
    stage: Stage | None = None
    # The run that retried or revised this one.
    followed_by: str | None = None
    # The submitter's variables that were kept from the run as credentials.
    withheld_env: list[str] = field(default_factory=list)


class StartRun(RunSettings):
    """A repeated `requestId` returns the same run. `after` names a run whose work this one starts from."""

    goal: str
    cwd: str
    label: str | None = None
    request_id: Name | None = None
    origin: Origin = field(default_factory=Origin)
    after: Name | None = None


class RunRef(Params):
    """`runId` may be any unique prefix."""

    run_id: Name


class FollowUp(RunRef, kw_only=True):
    """A new run with a finished one's settings. Without `origin`, it is attended if that one was."""

    env: dict[str, str] = field(default_factory=dict)
    lane: Name | None = None
    request_id: Name | None = None
    origin: Origin | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(run_id={self.run_id!r}, env_names={list(self.env)})"


class RetryRun(FollowUp):
    """A run that was cut short goes on from what had merged, unless `fresh` is set."""

    fresh: bool = False


class ReviseRun(FollowUp):
    text: Words


class DiffRun(RunRef):
    """`path` is a file or folder, counted from the top of the repository."""

    stat: bool = False
    path: str | None = None


class LandRun(RunRef):
    """`force` lands a run that did not complete. It never overrides a conflict or a failed check."""

    into: Name | None = None
    squash: bool = False
    force: bool = False


class DiscardRun(RunRef):
    """`wrong` teaches the lane that its pass was a failure."""

    wrong: bool = False


class AnswerRun(RunRef):
    """With `questionId`, the answer is refused unless that question is the one that waits."""

    text: Words
    question_id: str | None = None


class SendToStory(RunRef):
    story_id: Name
    text: Words


class ListRuns(Params):
    """Newest first. For the next page, pass the last `runId` as `before`."""

    state: RunState | Literal["live"] | None = None
    # This directory, and those below it.
    cwd: str | None = None
    # Any directory of a repository or of one of its worktrees.
    repository: str | None = None
    # When it was submitted or, once it has finished, when it ended.
    since: Moment | None = None
    until: Moment | None = None
    # Found in the goal or the label, in any case.
    text: Annotated[str, Meta(min_length=1, max_length=1000)] | None = None
    review: Review | None = None
    # Only the runs that failed and have not been retried, revised, landed or discarded.
    failed: bool = False
    session_id: Name | None = None
    before: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
    # Leaves out the stories, the milestones and the changed files, and cuts the goal short.
    brief: bool = False


class WatchRuns(Params):
    run_id: Name | None = None


class RunList(Message, omit_defaults=True):
    """`pendingReview` counts all the runs that await review, listed or not."""

    runs: list[Run]
    pending_review: int = 0


class RunsChanged(Message):
    """`runs` are those that changed. `keep` is every run now in the feed, newest first."""

    runs: list[Run]
    keep: list[str]


class CleanRuns(Params):
    """Without `olderThanDays`, the retention limits of config.toml apply."""

    older_than_days: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Leftovers(Message):
    """Unmerged work of a removed run that nobody reviewed. `branches` are its refs, which are not deleted."""

    repository: str
    worktrees: list[str]
    branches: list[str]


class Cleaned(Message):
    runs_removed: int
    bytes_freed: int
    leftovers: list[Leftovers]
