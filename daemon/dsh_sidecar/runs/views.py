"""A run as clients see it, made from what is stored and what is in memory."""

from msgspec.structs import replace

from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.protocol.runs import Attempt, Origin, Run, RunState, Stage
from dsh_sidecar.runs import snapshots
from dsh_sidecar.runs.archive import FinishedRun
from dsh_sidecar.runs.folder import Folder
from dsh_sidecar.runs.lifecycle import (
    Attempting,
    Checking,
    Concluding,
    Finished,
    Following,
    Preparing,
    SettingUp,
)
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.records import Request, Snapshot, Trail
from dsh_sidecar.runs.report import outcome_of

_BRIEF_GOAL = 200
_STAGES: dict[type, tuple[Stage, str]] = {
    Preparing: ("preparing", "Preparing the workspace"),
    SettingUp: ("setup", "Running the setup command"),
    Checking: ("checking", "Checking the work"),
    Concluding: ("finishing", "Bringing the work home"),
}


def finished_view(run: FinishedRun, folder: Folder) -> Run:
    request, result = run
    view = _view(
        request, folder, result, result.trail, [each.shown for each in result.trail.attempts], "finished"
    )
    view.finished_at, view.outcome = result.finished_at, result.outcome or outcome_of(request, result)
    view.review, view.review_note, view.followed_by = result.review, result.review_note, result.followed_by
    return view


def live_view(run: LiveRun) -> Run:
    """A copy, which later events do not change."""
    state, trail, watch = run.course.state, run.course.trail, run.watch
    if isinstance(state, Finished):
        return finished_view(FinishedRun(run.request, state.result), run.folder)
    snapshot = snapshots.joined(run.course.snapshot, watch.snapshot()) if watch else run.course.snapshot
    attempts = [each.shown for each in trail.attempts]
    if turn := run.turn:
        attempts.append(Attempt(turn.lane, turn.reason, started_at=turn.began_at))
        if spent := watch.spent() if watch else state.spent if isinstance(state, Checking) else None:
            attempts[-1].cost_usd, attempts[-1].cost_source = spent.usage.cost_usd, spent.source
    question = watch.question() if watch else None
    is_running = (
        isinstance(state, Attempting) or run.turn or (isinstance(state, Concluding) and trail.attempts)
    )
    if watch and not run.request.repository:
        is_running = bool(snapshot.started_at)
    view = _view(run.request, run.folder, snapshot, trail, attempts, "running" if is_running else "queued")
    view.stage, view.activity = _STAGES.get(type(state), (None, view.activity)) if is_running else (None, "")
    view.activity = run.obstacle or view.activity
    view.question, view.hold = question, run.hold
    if question:
        view.state = "waiting"
    elif isinstance(state, Checking | Concluding) and is_running:
        view.phase = "finalizing"
    elif isinstance(state, Following):
        view.hold = Hold(
            "after",
            None,
            f"It starts from the work of run {state.after}, once that has completed.",
            [state.after],
        )
    return view


def brief(run: Run) -> Run:
    outcome = run.outcome and replace(run.outcome, files=[])
    return replace(run, stories=[], milestones=[], goal=run.goal[:_BRIEF_GOAL], outcome=outcome)


def _view(
    request: Request,
    folder: Folder,
    snapshot: Snapshot,
    trail: Trail,
    attempts: list[Attempt],
    state: RunState,
) -> Run:
    # Paths are not stored, because the state folder may have been moved or restored since.
    attempts = [
        replace(attempt, stream_path=folder.of_attempt(number).file(contract.STREAM))
        for number, attempt in enumerate(attempts, 1)
    ]
    lane = (
        request.lane(attempts[-1].lane) if attempts else request.lanes[0] if len(request.lanes) == 1 else None
    )
    origin = request.origin
    return Run(
        run_id=request.run_id,
        label=request.label,
        cwd=request.cwd,
        state=state,
        phase=snapshot.phase,
        activity=snapshot.activity,
        progress=snapshot.progress,
        stories=snapshot.stories,
        milestones=snapshot.milestones,
        usage=snapshot.usage,
        question=None,
        warnings=snapshot.warnings,
        origin=Origin(
            origin.session_id,
            origin.background,
            origin.route_id,
            lane.name if lane and lane.card else origin.lane,
        ),
        created_at=request.created_at,
        started_at=snapshot.started_at,
        finished_at=None,
        expected_ms=snapshot.expected_ms,
        env_names=request.env_names,
        stream_path=attempts[-1].stream_path if attempts else folder.file(contract.STREAM),
        baro_log_path=snapshot.baro_log_path,
        outcome=None,
        goal=request.goal,
        repository=request.project,
        base=trail.base.shown() if trail.base else None,
        lane=lane.name if lane else None,
        attempts=attempts,
        withheld_env=request.withheld,
    )
