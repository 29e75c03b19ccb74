"""Takes each live run through its lifecycle: do the state's step, store the next state, tell the observer."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import aiosqlite
import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.clock import boot_id, now_ms
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.programs import UMASK
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.runs import judging, snapshots
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.attempt import AttemptSteps
from dsh_sidecar.runs.closing import close_attempt
from dsh_sidecar.runs.concluding import conclude, result_of
from dsh_sidecar.runs.follow_ups import follow
from dsh_sidecar.runs.homecoming import clear_workspaces
from dsh_sidecar.runs.jobs import kill_strays
from dsh_sidecar.runs.lifecycle import (
    Attempting,
    Checking,
    Concluding,
    Course,
    Finished,
    Following,
    Preparing,
    Queued,
    SettingUp,
    Working,
)
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.obstacles import FULL_DISK, obstacle_behind
from dsh_sidecar.runs.queue import Queue
from dsh_sidecar.runs.records import ClosedAttempt, Request
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.settings.files import CurrentConfig
from dsh_sidecar.text import one_line

log = logging.getLogger(__name__)

_TRIES, _RETRY_PAUSE = 3, 1


class Observer(Protocol):
    async def recording(self, tx: aiosqlite.Connection, request: Request, attempt: ClosedAttempt) -> None:
        """Called inside the transaction that stores an attempt's end, and so exactly once for each."""

    def changed(self, run: LiveRun) -> None:
        """Called after that, and whenever else its state or its hold changes."""

    def progressed(self, run: LiveRun) -> None:
        """Called several times a second while baro prints, so it must not look at the other runs."""


class Supervisor:
    def __init__(
        self,
        runs: dict[str, LiveRun],
        archive: Archive,
        lanes: Lanes,
        vault: Vault,
        config: CurrentConfig,
        observer: Observer,
        tasks: TaskGroup,
    ) -> None:
        self.queue = Queue(runs.values(), lanes, vault, config, self._tell)
        self._runs = runs
        self._archive = archive
        self._lanes = lanes
        self._vault = vault
        self._config = config
        self._observer = observer
        self._tasks = tasks
        self._checkouts: dict[str, anyio.Lock] = {}

    def adopt(self, request: Request, course: Course) -> LiveRun:
        """Call `queue.advance` afterwards."""
        run = LiveRun(request, self._archive.folder(request.run_id), course)
        course.snapshot.expected_ms = self._lanes.expected_ms(
            [lane.name for lane in request.lanes], request.cwd
        )
        # Whoever waited for it went with the reboot. With `autoContinue` off, only the queue goes on.
        if request.boot_id not in (None, boot_id()) and not request.origin.background:
            run.stop("interrupted")
        self._runs[run.run_id] = run
        self._tell(run)
        self._tasks.start_soon(self._supervise, run)
        return run

    async def _supervise(self, run: LiveRun) -> None:
        UMASK.set(run.surroundings().submitter.umask)
        recorded = len(run.course.trail.attempts)
        while not isinstance(run.course.state, Finished):
            course = await self._next_course(run)
            # No process is started that a new daemon would not know of. An outcome does not wait for the disk.
            while not (is_saved := await self._save(run, course, recorded)):
                if run.stop_cause or not isinstance(course.state, Attempting):
                    break
                await self._wait_out(run, FULL_DISK)
            if is_saved:
                recorded = len(course.trail.attempts)
            run.become(course)
            with _logged(run):
                self.queue.advance()
            self._tell(run)
        self._vault.drop(run.run_id)
        run.has_ended.set()
        while not is_saved:
            self._archive.unsaved.add(run.run_id)
            await anyio.sleep(_RETRY_PAUSE)
            is_saved = await self._save(run, run.course, recorded)
        self._archive.unsaved.discard(run.run_id)
        del self._runs[run.run_id]

    async def _next_course(self, run: LiveRun) -> Course:
        """The evidence stays in the run's folder, so trying a step again loses nothing."""
        failures = 0
        while True:
            try:
                return await self._step(run)
            except Exception as error:
                if not (obstacle := None if run.stop_cause else obstacle_behind(error)):
                    log.exception("run.step_failed", extra={"run": run.run_id})
                    if (failures := failures + 1) == _TRIES:
                        return await self._give_up(run, error)
            await self._wait_out(run, obstacle)

    async def _wait_out(self, run: LiveRun, obstacle: str | None) -> None:
        run.obstacle = obstacle
        self._tell(run)
        await anyio.sleep(_RETRY_PAUSE)
        run.obstacle = None

    async def _step(self, run: LiveRun) -> Course:
        match state := run.course.state:
            case Following():
                return await follow(run, self._runs.get(state.after), state.after, self._archive)
            case Queued():
                return await self._wait_for_turn(run)
            case Preparing():
                return await self._attempt(run, state).prepare()
            case SettingUp():
                return await self._attempt(run, state).set_up(state.workspace)
            case Working() if state.workspace:
                return await self._attempt(run, state).work(state.workspace)
            case Working():
                # A run of format 1 works in the user's checkout, where there is room for one at a time.
                return await self._attempt(run, state).work_in_checkout(
                    self._checkouts.setdefault(run.request.project, anyio.Lock())
                )
            case Checking():
                return await self._attempt(run, state).check(state)
        return await conclude(run, self._vault)

    def _attempt(self, run: LiveRun, state: Attempting) -> AttemptSteps:
        def on_progress() -> None:
            with _logged(run):
                self._observer.progressed(run)

        return AttemptSteps(run, state.turn, self._lanes, self._vault, self._config.value, on_progress)

    async def _wait_for_turn(self, run: LiveRun) -> Course:
        await run.wait_for_turn()
        course = run.course
        if run.stop_cause or not run.turn:
            verdict = judging.stopped(run.stop_cause or "interrupted", "while it was queued")
            return course.moved(Concluding(), replace(course.trail, verdict=verdict))
        snapshot = snapshots.for_next_attempt(course.snapshot, course.trail.merged, now_ms())
        return course.moved(Preparing(run.turn), snapshot=snapshot)

    async def _give_up(self, run: LiveRun, error: Exception) -> Course:
        """Ends the run with its workspace kept, so that it holds up neither its caller nor the queue."""
        await kill_strays(run.run_id)
        course, cause = run.course, error.message if isinstance(error, SidecarError) else repr(error)
        reason = (
            f"dsh-sidecar could not go on with the run: {one_line(cause, 300)} The daemon's log has more."
        )
        workspace = course.state.workspace if isinstance(course.state, Working) else course.trail.stranded
        verdict = Verdict("failed", reason)
        trail = replace(course.trail, verdict=verdict, stranded=workspace)
        if isinstance(state := course.state, Attempting):
            run.stop("interrupted")
            spent, snapshot = state.spent if isinstance(state, Checking) else None, course.snapshot
            # What it spent still counts, unless closing the account is the very thing that fails.
            with suppress(Exception):
                if watch := run.watch:
                    spent, snapshot = watch.spent(), snapshots.joined(snapshot, watch.snapshot())
                snapshot = snapshots.at_rest(snapshot)
                return close_attempt(run, state.turn, verdict, spent=spent, trail=trail, snapshot=snapshot)
        if isinstance(course.state, Concluding):
            return course.moved(Finished(result_of(course.snapshot, trail)), trail)
        return course.moved(Concluding(), trail)

    async def _save(self, run: LiveRun, course: Course, recorded: int) -> bool:
        """`recorded` counts the attempts that are stored already. A workspace goes only once its end is stored."""
        try:
            async with self._archive.database.transaction() as tx:
                if isinstance(course.state, Finished):
                    await self._archive.save_result(tx, FinishedRun(run.request, course.state.result))
                else:
                    await self._archive.save_course(tx, run.request, course)
                for attempt in course.trail.attempts[recorded:]:
                    with _logged(run):
                        await self._observer.recording(tx, run.request, attempt)
        except SidecarError as error:
            log.warning("run.not_saved", extra={"run": run.run_id, "cause": error.message})
            return False
        if not isinstance(course.state, Attempting):
            with _logged(run):
                await clear_workspaces(run.run_id, course.trail)
        return True

    def _tell(self, run: LiveRun) -> None:
        with _logged(run):
            self._observer.changed(run)


@contextmanager
def _logged(run: LiveRun) -> Iterator[None]:
    """For what a run can end without. A bug there would otherwise take down every daemon that met the run."""
    try:
        yield
    except (SidecarError, sqlite3.DatabaseError):
        raise  # The store has failed, and the transaction must too.
    except Exception:
        log.exception("run.consequence_failed", extra={"run": run.run_id})
