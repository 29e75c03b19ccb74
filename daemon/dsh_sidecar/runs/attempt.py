"""The steps of one attempt: a workspace, `setup`, baro, and `check`. Each returns the run's next course."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import anyio
from msgspec.structs import replace

from dsh_sidecar.baro.audit_log import find_audit_log
from dsh_sidecar.baro.verdict import Verdict, judge
from dsh_sidecar.clock import boot_id, now_ms
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.runs import judging, left_out, snapshots
from dsh_sidecar.runs.baro_launch import baro_orders, baro_run_id
from dsh_sidecar.runs.closing import BASE_CHECK, CHECK, SETUP, close_attempt, time_left_ms
from dsh_sidecar.runs.homecoming import bring_home, stories_merged, workspace_path
from dsh_sidecar.runs.jobs import Job, KeeperStatus
from dsh_sidecar.runs.judging import ScriptEnd
from dsh_sidecar.runs.launcher import as_script
from dsh_sidecar.runs.lifecycle import Checking, Course, Queued, SettingUp, Turn, Working
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.obstacles import obstacle_behind
from dsh_sidecar.runs.records import Snapshot, Trail
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.runs.watch import BaroWatch
from dsh_sidecar.settings.files import Config
from dsh_sidecar.workspaces.creation import check_out, create
from dsh_sidecar.workspaces.records import FixedBase, Workspace

# At a shutdown the daemon is stopped a moment after the keepers, and should not start anything meanwhile.
_SHUTDOWN_PAUSE = 1


class AttemptSteps:
    """`on_progress` is called when baro shows something new."""

    def __init__(
        self,
        run: LiveRun,
        turn: Turn,
        lanes: Lanes,
        vault: Vault,
        config: Config,
        on_progress: Callable[[], None],
    ) -> None:
        self._run = run
        self._request = run.request
        self._turn = turn
        self._lanes = lanes
        self._config = config
        self._on_progress = on_progress
        self._folder = run.folder.of_attempt(turn.number)
        self._settings = run.request.settings(turn.lane)
        self._launcher = run.launcher(vault, turn.lane)
        self._lacks_credentials = bool(
            vault.lacking(run.run_id, turn.lane, run.request.lane(turn.lane).credential_names)
        )
        self._was_rebooted = turn.boot_id not in (None, boot_id())
        if not run.folder.holds_a_run():
            run.stop("interrupted")

    async def prepare(self) -> Course:
        run, trail, repository = self._run, self._run.course.trail, self._request.repository
        assert repository
        assert trail.base
        workspace, warnings = None, []
        try:
            with run.stoppable():
                if self._is_first_from_head(trail.base) and not left_out.is_quick_to_count(repository):
                    warnings = await left_out.uncommitted_changes(repository, self._launcher.env)
                workspace = await create(
                    repository,
                    workspace_path(run.run_id, self._turn.number),
                    trail.base,
                    self._launcher.env,
                    commit=trail.merged.commit if trail.merged else None,
                    pushes=self._settings.pushes,
                    copy_ignored_mb=self._settings.copy_ignored_mb,
                )
        except SidecarError as error:
            reason = self._launcher.masker().mask_text(f"The workspace could not be made. {error.message}")
            return self._close(Verdict("setup_failed", reason))
        if workspace is None:
            return self._close(judging.stopped(run.stop_cause or "interrupted", "before baro started"))
        turn = replace(self._turn, boot_id=boot_id())
        state = (SettingUp if self._settings.setup else Working)(turn, workspace)
        return run.course.moved(
            state,
            snapshot=snapshots.warning_of(
                run.course.snapshot, warnings + left_out.ignored_files(workspace.left_out)
            ),
        )

    async def set_up(self, workspace: Workspace) -> Course:
        if (self._lacks_credentials or self._was_rebooted) and not self._run.stop_cause:
            await self._clear(SETUP)
            return self._run.course.moved(Queued())
        end = await self._script(SETUP, self._settings.setup or "", workspace)
        if verdict := judging.after_setup(end, self._request.withheld):
            return self._close(verdict)
        return self._run.course.moved(Working(self._turn, workspace))

    async def work_in_checkout(self, checkout: anyio.Lock) -> Course:
        try:
            with self._watching() as watch:
                with self._run.stoppable():
                    await checkout.acquire()
                return await self._follow(watch, None)
        finally:
            if checkout.statistics().owner == anyio.get_current_task():
                checkout.release()

    async def work(self, workspace: Workspace) -> Course:
        with self._watching() as watch:
            # If the keeper's files were lost, baro may have worked here already.
            is_new = not watch.job.exists() and not self._was_rebooted and self._run.folder.holds_a_run()
            if is_new and (instead := await self._start_baro(workspace, watch.job)):
                return instead
            return await self._follow(watch, workspace)

    @contextmanager
    def _watching(self) -> Iterator[BaroWatch]:
        with closing(Job(self._run.run_id, self._folder)) as job:
            lane = self._request.lane(self._turn.lane)
            self._run.watch = BaroWatch(job, lane, self._settings, self._config)
            yield self._run.watch

    async def _follow(self, watch: BaroWatch, workspace: Workspace | None) -> Course:
        run = self._run
        with run.running(watch.job):
            while await watch.wait_for_change():
                if watch.state.progress().completed:
                    await self._lanes.proved_open(self._turn.lane, began_at=self._turn.began_at)
                self._on_progress()
            status = await watch.job.wait()
        verdict, snapshot = self._judge(watch, status, workspace)
        await self._tell_lanes(verdict)
        trail, commit = run.course.trail, None
        if workspace:
            trail, commit, verdict = await self._bring_home(workspace, verdict)
        if workspace and commit and status.stopped == "interrupted":
            # A power cut can take the last lines of the stream, and leave the merges that they told of.
            for story_id in await stories_merged(workspace, commit, self._launcher.env) & {
                *watch.state.stories
            }:
                watch.state.stories[story_id].state = "merged"
            snapshot = replace(self._snapshot(watch), baro_log_path=snapshot.baro_log_path)
        spent = watch.spent()
        if workspace and commit and self._has_something_to_check(verdict):
            return run.course.moved(Checking(self._turn, workspace, commit, verdict, spent), trail, snapshot)
        if status.stop_cause == "interrupted":
            await anyio.sleep(_SHUTDOWN_PAUSE)
        return close_attempt(
            run, self._turn, verdict, spent=spent, commit=commit, trail=trail, snapshot=snapshot
        )

    async def check(self, state: Checking) -> Course:
        verdict, workspace, base = state.verdict, state.workspace, self._run.course.trail.base
        assert base
        failed = as_script(verdict.failed_checks, workspace.repository.subdirectory)
        if self._settings.check and judging.is_checkable(verdict):
            failed = self._settings.check
            end = await self._script(CHECK, failed, workspace, state.commit)
            verdict = judging.after_check(verdict, end, self._request.withheld)
            if self._lacks_credentials and not end.has_passed:
                verdict = judging.stopped("interrupted", "and `check` failed without the run's credentials")
        if verdict.classification == "verification_failed" and verdict.cause == "work":
            verdict = judging.after_base_check(
                verdict, await self._script(BASE_CHECK, failed, workspace, base.commit)
            )
        return close_attempt(self._run, self._turn, verdict, spent=state.spent, commit=state.commit)

    async def _start_baro(self, workspace: Workspace, job: Job) -> Course | None:
        """Returns the run's next course if baro is not to start after all."""
        run, pause = self._run, self._lanes.pauses.current.get(self._turn.lane)
        if run.stop_cause:
            return self._close(judging.stopped(run.stop_cause, "before baro started"))
        if self._lacks_credentials or (run.can_wait and pause and pause.since >= self._turn.began_at):
            await self._clear(SETUP)
            return run.course.moved(Queued())
        try:
            orders = await baro_orders(run, self._turn, workspace, self._launcher, self._config)
        except SidecarError as error:
            return self._close(Verdict("no_result", f"baro did not start. {error.message}", cause="lane"))
        await job.start(orders)
        return None

    def _judge(
        self, watch: BaroWatch, status: KeeperStatus, workspace: Workspace | None
    ) -> tuple[Verdict, Snapshot]:
        env, ended_at = self._launcher.env, status.ended_at or now_ms()
        log = None
        if workspace and status.started_at:
            log = find_audit_log(
                env, workspace.cwd, baro_run_id(self._run, self._turn), status.started_at, ended_at
            )
        if log and status.stopped in (None, "lingering"):
            log.fill_in(
                watch.state, None if self._lacks_credentials else self._launcher.masker().mask, ended_at
            )
        verdict = judge(
            watch.state,
            stopped=status.stopped,
            exit_code=status.exit_code,
            stderr=watch.job.stderr_tail(),
            pushes=self._settings.pushes,
            now=ended_at,
            zone=env.get("TZ"),
            withheld=self._request.withheld,
        )
        if status.full_at:
            verdict = judging.on_full_disk(verdict)
        return verdict, replace(self._snapshot(watch), baro_log_path=log.path if log else None)

    def _snapshot(self, watch: BaroWatch) -> Snapshot:
        return snapshots.at_rest(snapshots.joined(self._run.course.snapshot, watch.snapshot()))

    async def _tell_lanes(self, verdict: Verdict) -> None:
        """At once, so that no other attempt starts in a lane that has just refused this one."""
        lane, began_at = self._turn.lane, self._turn.began_at
        if refusal := verdict.refusal:
            await self._lanes.refused(lane, refusal.provider_fault, refusal.resets_at, began_at=began_at)
        elif verdict.cause == "work" or judging.is_checkable(verdict):
            await self._lanes.proved_open(lane, began_at=began_at)

    async def _bring_home(self, workspace: Workspace, verdict: Verdict) -> tuple[Trail, str | None, Verdict]:
        run = self._run
        try:
            trail, commit, files = await bring_home(
                run.course.trail, workspace, run.run_id, self._turn.number, self._launcher.env
            )
        except SidecarError as error:
            if run.can_wait and not run.stop_cause and obstacle_behind(error):
                raise
            cause = self._launcher.masker().mask_text(error.message)
            is_there = os.path.isdir(workspace.path)
            trail = replace(run.course.trail, stranded=workspace if is_there else None)
            return (
                trail,
                None,
                judging.not_brought_home(verdict, cause, is_whole=is_there and not self._settings.check),
            )
        if not self._settings.check:
            verdict = judging.within(verdict, workspace.repository.subdirectory, files)
        return trail, commit, verdict

    def _is_first_from_head(self, base: FixedBase) -> bool:
        return (
            self._turn.number == 1
            and self._settings.base in (None, "head")
            and base == FixedBase(base.commit, base.branch)
        )

    def _has_something_to_check(self, verdict: Verdict) -> bool:
        """A failure is tried on the base too, since a base that was already broken says nothing of the lane."""
        if verdict.classification == "verification_failed":
            return verdict.cause == "work" and bool(verdict.failed_checks)
        return bool(self._settings.check) and judging.is_checkable(verdict)

    async def _script(
        self, name: str, command: str, workspace: Workspace, commit: str | None = None
    ) -> ScriptEnd:
        """Runs it, or finds it again. One that a reboot or a full disk cut short is run once more."""
        run = self._run
        for is_last_try in (False, True):
            job = Job(run.run_id, self._folder.child(name))
            if not job.exists():
                if run.stop_cause:
                    return ScriptEnd(command, KeeperStatus(stop_cause=run.stop_cause), "")
                if commit:
                    await check_out(workspace, commit, self._launcher.env)
                await job.start(self._launcher.script(command, workspace, time_left_ms(run, self._turn)))
            with run.running(job):
                status = await job.wait()
            was_cut_short = status.stopped == "interrupted" or (status.full_at and status.exit_code)
            if not was_cut_short or run.stop_cause or is_last_try or not run.folder.holds_a_run():
                break
            await anyio.sleep(_SHUTDOWN_PAUSE)
            job.folder.remove()
        return ScriptEnd(command, status, job.stderr_tail())

    async def _clear(self, name: str) -> None:
        """The attempt gives its turn back, and a later one will have its number."""
        await Job(self._run.run_id, self._folder.child(name)).clear()

    def _close(self, verdict: Verdict) -> Course:
        return close_attempt(self._run, self._turn, verdict)
