"""The words for a run's parts, shared by `status`, `show` and the live display."""

from __future__ import annotations

import time

from dsh_sidecar.clock import now_ms
from dsh_sidecar.text import counted, duration

TYPE_CHECKING = False  # `status` loads this, and the wire types would double its cost.
if TYPE_CHECKING:
    from dsh_sidecar.protocol.lanes import Hold
    from dsh_sidecar.protocol.review import Base, ChangedFile
    from dsh_sidecar.protocol.runs import Attempt, Milestone, Run, Story

STORY_MARKS = {
    "pending": "·",
    "running": "▸",
    "suspended": "‖",
    "merged": "✓",
    "failed": "✗",
    "stopped": "■",
    "dropped": "-",
}


def standing(run: Run) -> str:
    """One word: how it ended, its phase, or what it waits for."""
    if outcome := run.outcome:
        return (outcome.stop_reason != "completed" and outcome.provider_fault) or outcome.classification
    if run.hold:
        return "held"
    return (run.stage or run.phase) if run.state == "running" else run.state


def story_count(run: Run) -> str:
    return f"{run.progress.completed}/{run.progress.total}" if run.progress.total else "-"


def elapsed(run: Run) -> str:
    if not run.started_at:
        return "-"
    taken = (run.finished_at or now_ms()) - run.started_at
    expected = 0 if run.outcome else run.expected_ms or 0
    return f"{duration(taken)} of ~{duration(expected)}" if expected > taken else duration(taken)


def dollars(amount: float | None) -> str:
    return "-" if amount is None else f"${amount:,.2f}"


def local_time(ms: int, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(form, time.localtime(max(0, ms) / 1000))


def start_point(base: Base) -> str:
    commit = f"{base.branch} at {base.commit[:8]}" if base.branch else f"the commit {base.commit[:8]}"
    return f"{base.branch or 'HEAD'} with its uncommitted changes" if base.is_snapshot else commit


def hold_line(hold: Hold) -> str:
    left = f" ({duration(hold.until - now_ms())} left)" if hold.until and hold.until > now_ms() else ""
    return f"{hold.text or hold.reason}{left}"


def changed_files(files: list[ChangedFile], count: int) -> list[str]:
    """`files` may be only the first of `count`."""
    lines = [f"{f'+{file.added}':>6} {f'-{file.removed}':>6}  {file.path}" for file in files]
    if count > len(files):
        return [*lines, f"and {count - len(files):,} more"]
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return (
        [*lines, f"{f'+{added}':>6} {f'-{removed}':>6}  in {counted(count, 'file')}"] if count > 1 else lines
    )


def attempt_title(number: int, attempt: Attempt) -> str:
    return f"Attempt {number}, in {attempt.lane}"


def attempt_line(number: int, attempt: Attempt) -> str:
    ending = attempt.provider_fault or attempt.classification
    cost = "" if attempt.cost_usd is None else f", {dollars(attempt.cost_usd)}"
    return attempt_title(number, attempt) + (f": {ending}{cost}" if ending else "")


def story_detail(story: Story, stories: list[Story]) -> str:
    """Why it failed, or what it waits on."""
    if story.error:
        return story.error
    settled = {other.id for other in stories if other.state in ("merged", "dropped")}
    waits = [need for need in story.depends_on if need not in settled] if story.state == "pending" else []
    return f"waits on {', '.join(waits)}" if waits else ""


def milestone_line(milestone: Milestone) -> str:
    return f"{local_time(milestone.at, '%H:%M:%S')}  {milestone.text}"


def waits(run: Run) -> list[str]:
    """What a live run waits for."""
    lines = [hold_line(run.hold)] if run.hold else []
    if question := run.question:
        until = (
            f" by {local_time(question.expires_at, '%H:%M:%S')}, or baro decides"
            if question.expires_at
            else ""
        )
        from shlex import quote

        command = f'dsh-sidecar answer {run.run_id} --question {quote(question.id)} "..."'
        lines.append(f"baro asks: {question.text}\nAnswer{until}: {command}")
    return lines


def notices(run: Run) -> list[str]:
    """What needs a person's attention in a live run."""
    return [] if run.outcome else [*(f"Warning: {warning.text}" for warning in run.warnings), *waits(run)]


def review_lines(run: Run) -> list[str]:
    """What the latest landing or discard did, and how to take it back."""
    note = run.review_note
    return [note.text, *([f"To undo it: {note.undo}"] if note.undo else [])] if note else []
