"""Closes an attempt's account, and decides the run's next state."""

from msgspec.structs import replace

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.clock import now_ms
from dsh_sidecar.lanes.next_move import next_move
from dsh_sidecar.learning.attempts import EndedAttempt, Hire
from dsh_sidecar.protocol.runs import Attempt, Usage
from dsh_sidecar.runs import snapshots
from dsh_sidecar.runs.folder import Folder
from dsh_sidecar.runs.jobs import keeper_status
from dsh_sidecar.runs.judging import fate_of, is_checkable
from dsh_sidecar.runs.lifecycle import Concluding, Course, Queued, Spent, Turn
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.records import ClosedAttempt, Merged, Snapshot, Trail

SETUP, CHECK, BASE_CHECK = "setup", "check", "base-check"


def time_left_ms(run: LiveRun, turn: Turn) -> int | None:
    limit, folder = run.request.settings().timeout_ms, run.folder.of_attempt(turn.number)
    spent = run.course.trail.spent_ms + (keeper_status(folder).active_ms or 0) + _script_ms(folder)
    return limit and max(1, limit - spent)


def close_attempt(
    run: LiveRun,
    turn: Turn,
    verdict: Verdict,
    *,
    spent: Spent | None = None,
    commit: str | None = None,
    trail: Trail | None = None,
    snapshot: Snapshot | None = None,
) -> Course:
    """`commit` is the attempt's last. `trail` and `snapshot` are the run's, with what the attempt added."""
    request, settings = run.request, run.request.settings()
    trail, snapshot = trail or run.course.trail, snapshot or run.course.snapshot
    if verdict.classification == "interrupted" and not run.folder.holds_a_run():
        verdict = replace(verdict, reason=f"The run's folder, {run.folder.path}, was deleted.")
    closed = _closed(run, turn, verdict, spent or Spent(Usage()))
    merged = [story for story in snapshot.stories if story.state == "merged"]
    if closed.fate == "failed":
        trail = replace(trail, merged=None)
    elif commit and merged:
        trail = replace(trail, merged=Merged(commit, merged))
    # A pass that changed nothing must not vouch for the work of an earlier attempt.
    if is_checkable(verdict) and trail.changes and trail.changes.commit != commit:
        trail = replace(trail, changes=None)
    trail = replace(trail, attempts=[*trail.attempts, closed], verdict=verdict)

    is_spent = trail.spent_usd >= (settings.max_cost_usd or 1e18) or trail.spent_ms >= (
        settings.timeout_ms or 1e18
    )
    is_over = run.stop_cause or is_spent or verdict.pushed or trail.pushed_branch or trail.stranded
    move = next_move(
        trail.tried,
        [lane.name for lane in request.lanes],
        max_attempts=settings.max_attempts,
        can_wait=run.can_wait,
        may_go_on=not is_over and request.repository is not None and run.folder.holds_a_run(),
    )
    if move == "finish":
        return run.course.moved(Concluding(), trail, snapshot)
    text = f"Attempt {turn.number}, in {turn.lane}, ended: {verdict.reason}"
    return run.course.moved(Queued(), trail, snapshots.noting(snapshot, "attempt_ended", text, now_ms()))


def _closed(run: LiveRun, turn: Turn, verdict: Verdict, spent: Spent) -> ClosedAttempt:
    folder, lane = run.folder.of_attempt(turn.number), run.request.lane(turn.lane)
    status = keeper_status(folder)
    shown = Attempt(
        lane=turn.lane,
        reason=turn.reason,
        classification=verdict.classification,
        cost_usd=spent.usage.cost_usd,
        cost_source=spent.source,
        provider_fault=verdict.refusal.provider_fault if verdict.refusal else None,
        started_at=turn.began_at,
        finished_at=now_ms(),
    )
    # An orchestration's limit, passed on as a stop, is not the run's own.
    is_capped = verdict.classification == "limit_reached" and not run.stop_cause and status.stop_cause
    taught = EndedAttempt(
        run_id=run.run_id,
        number=turn.number,
        lane=turn.lane,
        classification=verdict.classification,
        cause="work" if is_capped or verdict.classification in ("unverified", "untested") else verdict.cause,
        cost_usd=spent.usage.cost_usd,
        active_ms=status.active_ms,
        failed_before=run.course.trail.failed_lanes,
        cap=("cost" if status.stop_cause == "cost" else "time") if is_capped else None,
        hire=run.request.hire or (Hire.of(agent) if (agent := lane.agent()) else None),
    )
    return ClosedAttempt(shown, fate_of(verdict), spent.usage, taught, _script_ms(folder))


def _script_ms(folder: Folder) -> int:
    return sum(keeper_status(folder.child(name)).active_ms or 0 for name in (SETUP, CHECK, BASE_CHECK))
