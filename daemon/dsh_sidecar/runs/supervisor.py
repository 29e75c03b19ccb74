"""Owns every live run, and answers for the finished ones."""

import builtins
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Literal

import aiosqlite
import anyio
import msgspec
from anyio.abc import TaskGroup

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Cleaned, ListRuns, Origin, RetryRun, Run, StartRun
from dsh_sidecar.runs import admission, retention
from dsh_sidecar.runs.feed import KEPT_FINISHED, Feed
from dsh_sidecar.runs.folder import RESULT, RunFolder
from dsh_sidecar.runs.keeper_link import KeeperLink
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.notify import notify
from dsh_sidecar.runs.queue import next_to_begin
from dsh_sidecar.runs.request import Request, needs_goal_file, settle
from dsh_sidecar.settings.files import Config, load_config
from dsh_sidecar.store import runs as table
from dsh_sidecar.store.database import Database

log = logging.getLogger(__name__)

_RETRY_PAUSE = 2
_RETENTION_INTERVAL = 60


class _Entry:
    """A run that the database does not hold as finished yet. On a full disk it may have its result."""

    def __init__(self, live: LiveRun) -> None:
        self.live = live
        self.result: Run | None = None
        self.has_ended = anyio.Event()

    def view(self) -> Run:
        return self.result if self.result and self.has_ended.is_set() else self.live.view()


class Supervisor:
    def __init__(self, database: Database, config: Config, tasks: TaskGroup) -> None:
        self.feed = Feed()
        # Called inside the transaction that records an outcome, and so exactly once for each run.
        self.on_finish: builtins.list[Callable[[aiosqlite.Connection, Run], Awaitable[None]]] = []
        self.expect_duration: Callable[[Origin, str], int | None] = lambda origin, cwd: None
        self._database = database
        self._runs_dir = table.folder_of_runs(database)
        self._config = config
        self._tasks = tasks
        self._entries: dict[str, _Entry] = {}
        self._admitting = anyio.Lock(fast_acquire=True)
        self._cleaning = anyio.Lock()
        self._cleaned_at = -math.inf

    async def reattach(self) -> None:
        """Takes over what earlier daemons left. Call it once, before serving."""
        requests = await admission.recover(self._database, self._runs_dir)
        for run in await table.last_finished(self._database, KEPT_FINISHED):
            self.feed.finished(run)
        for request in requests:
            folder = RunFolder(self._runs_dir, request.run_id)
            live = self._adopt(request, folder, KeeperLink(folder))
            if live.has_begun:
                self._tasks.start_soon(live.begin)
        self._advance_queue()
        self._tasks.start_soon(self._apply_retention)

    def check(self, start: StartRun, submitter_env: Mapping[str, str]) -> None:
        settle(start, submitter_env, load_config())

    async def start(self, start: StartRun, submitter_env: Mapping[str, str]) -> Run:
        if known := await self._started_before(start):
            return known
        self._config = load_config()
        request, launch = settle(start, submitter_env, self._config)
        by_file = await needs_goal_file(request, launch)
        async with self._admitting:
            if known := await self._started_before(start):
                return known
            if sum(not live.has_begun for live in self._unfinished()) >= self._config.max_queued:
                raise SidecarError(
                    "QUEUE_FULL",
                    f"{self._config.max_queued} runs are queued already. Wait, cancel some, or raise `maxQueued`.",
                )
            folder = RunFolder(self._runs_dir, request.run_id)
            with anyio.CancelScope(shield=True):
                link = await admission.admit(
                    self._database, folder, request, launch, self._config, by_file=by_file
                )
            live = self._adopt(request, folder, link)
            log.info("run.admitted", extra={"run": live.run_id, "cwd": request.start.cwd})
            self._advance_queue()
            return live.view()

    async def retry(self, retry: RetryRun, submitter_env: Mapping[str, str]) -> Run:
        """Starts a finished run's goal again, with its settings. Credentials were not kept."""
        run = await self.get(retry.run_id)
        if run.state != "finished":
            raise SidecarError(
                "RUN_NOT_FINISHED", f"Run {run.run_id} is {run.state}. Wait for it, or cancel it."
            )
        if missing := ", ".join(name for name in run.env_names if name not in retry.env):
            raise SidecarError(
                "ENV_INVALID", f"The run had {missing} in `env`, and values are not kept. Set them again."
            )
        earlier = self._database.decode(await table.request_of(self._database, run.run_id), Request).start
        again = msgspec.structs.replace(
            earlier, env=retry.env, request_id=retry.request_id, origin=Origin(lane=run.origin.lane)
        )
        return await self.start(again, submitter_env)

    async def get(self, run_id: str) -> Run:
        found = await self._find(run_id)
        return found if isinstance(found, Run) else found.view()

    async def wait(self, run_id: str) -> Run:
        found = await self._find(run_id)
        if isinstance(found, Run):
            return found
        await found.has_ended.wait()
        return found.view()

    async def cancel(self, run_id: str) -> Run:
        with anyio.CancelScope(shield=True):
            found = await self._find(run_id)
        if isinstance(found, _Entry):
            found.live.stop("cancelled")
        return await self.wait(run_id)

    async def answer(self, run_id: str, text: str) -> Run:
        live = await self._steerable(run_id, text)
        live.answer(text)
        self._publish(live)
        return live.view()

    async def send(self, run_id: str, story_id: str, text: str) -> Run:
        live = await self._steerable(run_id, text)
        live.send(story_id, text)
        return live.view()

    async def list(self, query: ListRuns) -> builtins.list[Run]:
        # Taken before the query, so that a run which finishes during it is not missed.
        entries = dict(self._entries)
        runs = []
        for run_id, stored in await table.page(self._database, query):
            entry = entries.get(run_id) or self._entries.get(run_id)
            run = stored or (entry.view() if entry else None)
            if run and (query.state in (None, run.state) or (query.state == "live" and not run.outcome)):
                runs.append(msgspec.structs.replace(run, stories=[], milestones=[]) if query.brief else run)
        return runs[: query.limit]

    async def clean(self, older_than_days: float | None) -> Cleaned:
        self._config = load_config()
        busy_trees = [live.request.work_tree for live in self._unfinished()]
        leftovers = await retention.find_leftovers(self._database, busy_trees=busy_trees)
        removed = await self._remove_expired(
            self._config.retention_days if older_than_days is None else older_than_days
        )
        return Cleaned(len(removed), sum(removed.values()), leftovers)

    def close(self) -> None:
        for entry in self._entries.values():
            entry.live.link.close()

    async def _started_before(self, start: StartRun) -> Run | None:
        run_id = start.request_id and await table.id_for_request(self._database, start.request_id)
        return await self.get(run_id) if run_id else None

    async def _find(self, prefix: str) -> _Entry | Run:
        while not (entry := self._entries.get(prefix)):
            prefix, stored = await table.find(self._database, prefix)
            if stored:
                return stored
            # The run was just then being admitted or recorded.
        return entry

    async def _steerable(self, run_id: str, text: str) -> LiveRun:
        if not text.strip():
            raise SidecarError("INVALID_PARAMS", "`text` is blank, and baro would ignore it. Say something.")
        found = await self._find(run_id)
        if isinstance(found, Run) or found.result:
            raise SidecarError(
                "RUN_FINISHED", f"Run {run_id} has finished. `dsh-sidecar retry` starts it again."
            )
        return found.live

    def _unfinished(self) -> builtins.list[LiveRun]:
        return [entry.live for entry in self._entries.values() if not entry.has_ended.is_set()]

    def _publish(self, live: LiveRun) -> None:
        self.feed.changed(live.run_id, live.view)

    def _adopt(self, request: Request, folder: RunFolder, link: KeeperLink) -> LiveRun:
        live = LiveRun(request, folder, link, self._config)
        live.expected_ms = self.expect_duration(request.start.origin, request.start.cwd)
        entry = self._entries[live.run_id] = _Entry(live)
        self._publish(live)
        self._tasks.start_soon(self._supervise, entry)
        return live

    def _advance_queue(self) -> None:
        runs = self._unfinished()
        busy_trees = [live.request.work_tree for live in runs if live.has_begun]
        waiting = [(live, live.request.work_tree) for live in runs if not live.has_begun]
        for live in next_to_begin(waiting, busy_trees, self._config.max_runs):
            live.has_begun = True
            self._publish(live)
            self._tasks.start_soon(live.begin)

    async def _supervise(self, entry: _Entry) -> None:
        live = entry.live
        while True:
            try:
                if not entry.result:
                    await live.follow(
                        lambda: self._publish(live), lambda: self._notify("question", live.view())
                    )
                    entry.result = await live.conclude()
                await self._record(entry, entry.result)
                break
            except Exception:
                # The evidence stays in the run's folder, so trying again loses nothing.
                log.exception("run.supervision_failed", extra={"run": live.run_id})
                await anyio.sleep(_RETRY_PAUSE)
        del self._entries[live.run_id]
        await self._apply_retention()

    async def _record(self, entry: _Entry, run: Run) -> None:
        live = entry.live
        try:
            live.folder.keep(RESULT, run)
            async with self._database.transaction() as tx:
                await table.mark_finished(tx, run, live.folder.tidy())
                for record in self.on_finish:
                    await record(tx, run)
        finally:
            # The caller gets the outcome even while the disk refuses it.
            if not entry.has_ended.is_set():
                self._announce(entry, run)
                await live.link.reap()

    def _announce(self, entry: _Entry, run: Run) -> None:
        entry.has_ended.set()
        entry.live.link.close()
        self.feed.finished(run)
        log.info(
            "run.finished", extra={"run": run.run_id, "outcome": run.outcome and run.outcome.classification}
        )
        self._notify("finished", run)
        self._advance_queue()

    def _notify(self, event: Literal["finished", "question"], run: Run) -> None:
        if self._config.notify:
            self._tasks.start_soon(notify, self._config.notify, event, run)

    async def _apply_retention(self) -> None:
        if anyio.current_time() >= self._cleaned_at + _RETENTION_INTERVAL:
            self._cleaned_at = anyio.current_time()
            try:
                await self._remove_expired(self._config.retention_days)
            except SidecarError as error:
                log.warning("retention.failed", extra={"cause": error.message})

    async def _remove_expired(self, days: float) -> dict[str, int]:
        removed: dict[str, int] = {}
        async with self._cleaning:
            batches = retention.remove_expired(
                self._database, self._runs_dir, days=days, megabytes=self._config.retention_mb
            )
            async for batch in batches:
                self.feed.forget([*batch])
                removed |= batch
        return removed


@asynccontextmanager
async def open_supervisor(database: Database, config: Config) -> AsyncIterator[Supervisor]:
    """Leaving lets go of the runs without stopping them."""
    async with anyio.create_task_group() as tasks:
        supervisor = Supervisor(database, config, tasks)
        try:
            yield supervisor
        finally:
            tasks.cancel_scope.cancel()
    supervisor.close()
