"""What is stored of a run: what was asked, what has come of it so far, and how it ended. None holds a credential."""

from typing import Any

import msgspec
from msgspec import field

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.lanes.next_move import Fate, Tried
from dsh_sidecar.learning.attempts import EndedAttempt, Hire
from dsh_sidecar.protocol.review import ChangedFile, Review, ReviewNote
from dsh_sidecar.protocol.runs import (
    Attempt,
    Classification,
    Milestone,
    Outcome,
    Phase,
    Progress,
    Question,
    RunWarning,
    Story,
    Usage,
)
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.settings.layers import Layer, Settings, resolve
from dsh_sidecar.stored import Stored
from dsh_sidecar.workspaces.records import FixedBase, Work, Workspace

FORMAT = 2


class Requester(Stored):
    session_id: str | None = None
    background: bool = False
    route_id: str | None = None
    lane: str | None = None


class RunLane(Stored):
    """A lane as it was declared when the run was submitted. `card` is its dsh agent, if it is one."""

    name: str
    layers: list[Layer] = field(default_factory=list)
    prices: tuple[float, float] | None = None
    max_runs: int | None = None
    card: dict[str, Any] | None = None
    credential_names: list[str] = field(default_factory=list)

    def agent(self) -> Agent | None:
        return msgspec.convert(self.card, Agent) if self.card else None


class Request(Stored, kw_only=True):
    """The caller's layer is the last of `layers`. `tools` is enough of its environment to run git later.

    Only a run of format 1 has no `repository`: it works in `cwd` itself, under a keeper that it already has.
    """

    format: int
    run_id: str
    created_at: int
    goal: str
    label: str
    cwd: str
    project: str
    layers: list[Layer]
    lanes: list[RunLane]
    tools: dict[str, str]
    origin: Requester = field(default_factory=Requester)
    request_id: str | None = None
    after: str | None = None
    repository: Repository | None = None
    env_names: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)
    hire: Hire | None = None
    boot_id: str | None = None

    def lane(self, name: str) -> RunLane:
        return next(lane for lane in self.lanes if lane.name == name)

    def settings(self, lane: str | None = None) -> Settings:
        return resolve([*self.layers, *(self.lane(lane).layers if lane else [])])

    @property
    def can_wait(self) -> bool:
        """For a lane, or through a reboot. Somebody is waiting for an attended run, so it ends instead."""
        return self.origin.background and self.settings().auto_continue


class _FirstRequest(Stored):
    run_id: str
    created_at: int
    start: dict[str, Any]
    env_names: list[str]
    work_tree: str
    search_path: str


class _Versioned(Stored):
    format: int


def read_request(stored: bytes) -> Request:
    """Raises ValueError."""
    if msgspec.json.decode(stored, type=_Versioned).format > 1:
        return msgspec.json.decode(stored, type=Request)
    first = msgspec.json.decode(stored, type=_FirstRequest)
    asked = {key: first.start.pop(key, None) for key in ("goal", "label", "cwd", "requestId")}
    origin = first.start.pop("origin", {})
    fields = {
        "format": FORMAT,
        "runId": first.run_id,
        "createdAt": first.created_at,
        "project": first.work_tree,
        "layers": [first.start],
        "lanes": [{"name": origin.get("lane", "baro")}],
        "tools": {"PATH": first.search_path},
        "origin": origin,
        "envNames": first.env_names,
    }
    return msgspec.convert(asked | fields, Request)


class ClosedAttempt(Stored):
    """`script_ms` is the time of its `setup` and `check`. `taught` is what the learner was told of it."""

    shown: Attempt
    fate: Fate
    usage: Usage
    taught: EndedAttempt
    script_ms: int = 0


class Merged(Stored):
    """What an attempt that was cut short had done, for the next to go on from."""

    commit: str
    stories: list[Story]


class Changes(Stored):
    """The run's work, measured from its base. `files` are the first of `file_count`."""

    commit: str
    commits: int
    files: list[ChangedFile]
    file_count: int


class Trail(Stored):
    """What the attempts so far have left. `stranded` is a workspace whose commits could not be brought home."""

    base: FixedBase | None = None
    attempts: list[ClosedAttempt] = field(default_factory=list)
    verdict: Verdict | None = None
    merged: Merged | None = None
    changes: Changes | None = None
    extras: list[str] = field(default_factory=list)
    pushed_branch: str | None = None
    stranded: Workspace | None = None

    @property
    def tried(self) -> list[Tried]:
        return [Tried(each.shown.lane, each.fate) for each in self.attempts]

    @property
    def failed_lanes(self) -> list[str]:
        return [each.shown.lane for each in self.attempts if each.fate == "failed"]

    @property
    def spent_usd(self) -> float:
        return sum(each.usage.cost_usd or 0 for each in self.attempts)

    @property
    def spent_ms(self) -> int:
        return sum((each.taught.active_ms or 0) + each.script_ms for each in self.attempts)

    def work(self, run_id: str) -> Work | None:
        return Work(run_id, self.base, self.changes.commit) if self.base and self.changes else None


class Snapshot(Stored, kw_only=True):
    """What a run shows of its progress, over all its attempts."""

    phase: Phase = "intake"
    activity: str = ""
    progress: Progress = field(default_factory=Progress)
    stories: list[Story] = field(default_factory=list)
    milestones: list[Milestone] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    warnings: list[RunWarning] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    started_at: int | None = None
    expected_ms: int | None = None
    baro_log_path: str | None = None


class Result(Snapshot, kw_only=True):
    """Format 1 stored the whole Run, which reads as this. Only then is `outcome` stored, and not worked out."""

    finished_at: int
    trail: Trail = field(default_factory=Trail)
    branch: str | None = None
    review: Review | None = None
    review_note: ReviewNote | None = None
    reviewed_at: int | None = None
    followed_by: str | None = None
    was_wrong: bool = False
    # Set when the caller expects the work in its directory, and it is not there.
    why_not_in_checkout: str | None = None
    outcome: Outcome | None = None

    @property
    def classification(self) -> Classification:
        judged = self.outcome or self.trail.verdict
        assert judged
        return judged.classification
