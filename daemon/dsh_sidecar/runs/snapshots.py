"""Joins what a run's attempts show into what the run shows."""

from msgspec.structs import replace

from dsh_sidecar.baro.state import MAX_MILESTONES
from dsh_sidecar.protocol.runs import Milestone, Progress, RunWarning, Usage
from dsh_sidecar.runs.records import Merged, Snapshot


def joined(before: Snapshot, attempt: Snapshot) -> Snapshot:
    """A new plan may use the ids of stories that an earlier attempt merged."""
    ids, last = {story.id for story in attempt.stories}, _last_seq(before)
    earlier = [
        replace(story, id=f"{story.id} (earlier)") if story.id in ids else story for story in before.stories
    ]
    milestones = (
        [replace(each, seq=each.seq + last) for each in attempt.milestones] if last else attempt.milestones
    )
    return replace(
        attempt,
        activity=attempt.activity or before.activity,
        progress=Progress(len(earlier) + attempt.progress.completed, len(earlier) + attempt.progress.total),
        stories=earlier + attempt.stories,
        milestones=(before.milestones + milestones)[-MAX_MILESTONES:],
        usage=_added(before.usage, attempt.usage),
        warnings=warning_of(before, attempt.warnings).warnings,
        questions=before.questions + attempt.questions,
        started_at=before.started_at or attempt.started_at,
        expected_ms=before.expected_ms,
    )


def for_next_attempt(snapshot: Snapshot, merged: Merged | None, now: int) -> Snapshot:
    stories = merged.stories if merged else []
    return replace(
        snapshot,
        phase="intake",
        activity="",
        progress=Progress(len(stories), len(stories)),
        stories=stories,
        started_at=snapshot.started_at or now,
    )


def at_rest(snapshot: Snapshot) -> Snapshot:
    """As it stands once baro is gone."""
    stories = [
        replace(story, state="stopped") if story.state in ("running", "suspended") else story
        for story in snapshot.stories
    ]
    return replace(snapshot, stories=stories)


def warning_of(snapshot: Snapshot, warnings: list[RunWarning]) -> Snapshot:
    return replace(
        snapshot, warnings=snapshot.warnings + [each for each in warnings if each not in snapshot.warnings]
    )


def noting(snapshot: Snapshot, kind: str, text: str, now: int) -> Snapshot:
    milestone = Milestone(_last_seq(snapshot) + 1, now, kind, text)
    return replace(snapshot, milestones=[*snapshot.milestones, milestone][-MAX_MILESTONES:])


def _last_seq(snapshot: Snapshot) -> int:
    return snapshot.milestones[-1].seq if snapshot.milestones else 0


def _added(one: Usage, other: Usage) -> Usage:
    costs = [each.cost_usd for each in (one, other) if each.cost_usd is not None]
    return Usage(
        one.input_tokens + other.input_tokens,
        one.output_tokens + other.output_tokens,
        sum(costs) if costs else None,
    )
