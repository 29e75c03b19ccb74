"""Keeps one dsh's jobs list in step with its sessions' runs, and has each outcome announced once.

An outcome is owed to its session until dsh confirms that it has it, as a tool's result or as a job's
notice. While a tool call is carrying it, the job ends without a notice.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from dsh_sidecar.bridge import run_wording, sage_wording
from dsh_sidecar.bridge.shared import Shared
from dsh_sidecar.protocol.dsh import DSH_JOB, Attach, JobEnd, JobUpdate
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import OrchestrationRef
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.runs import Run

log = logging.getLogger(__name__)


@dataclass
class _Job:
    cursor: int = 0
    job_id: str | None = None
    last_seen: Run | None = None


class JobBoard:
    def __init__(self, caller: Caller, shared: Shared, greeting: Attach) -> None:
        self._caller = caller
        self._shared = shared
        self._jobs = {run_id: _Job(cursor) for run_id, cursor in greeting.jobs.items()}
        self._runs_by_job: dict[str, str] = {}
        self._lock = anyio.Lock()
        self.sessions = set(greeting.sessions)

    def run_of(self, job_id: str) -> str | None:
        return self._runs_by_job.get(job_id)

    def close_session(self, session_id: str) -> None:
        """dsh has dropped the session's jobs, so they begin afresh if it is resumed."""
        self.sessions.discard(session_id)
        for run_id, job in list(self._jobs.items()):
            if job.last_seen and job.last_seen.origin.session_id == session_id:
                del self._jobs[run_id]

    async def follow(self) -> None:
        with self._shared.runs.feed.watch() as watcher:
            for run_id in list(self._jobs):
                await self.sync(run_id)
            for session_id in list(self.sessions):
                await self.catch_up(session_id)
            async for update in watcher:
                for run in update.runs:
                    if run.origin.session_id in self.sessions:
                        await self.sync(run.run_id)
                # A job that ends makes room for one that dsh refused.
                for session_id in self.sessions & {
                    run.origin.session_id for run in update.runs if run.outcome
                }:
                    await self.catch_up(session_id)

    async def catch_up(self, session_id: str) -> None:
        """Lists the session's live runs, and announces what ended or was cut while it was not listening."""
        for call_id, route_id, run_id in await self._shared.deliveries.of_session(session_id):
            if route_id:
                async with self._turn():
                    await self._announce_cut(call_id, route_id, session_id)
            elif run_id:
                await self.sync(run_id)
        for run in self._shared.runs.feed.runs():
            if run.origin.session_id == session_id:
                await self.sync(run.run_id)

    async def sync(self, run_id: str) -> str | None:
        """Brings the run's job up to date, and returns the job's id if dsh took it."""
        async with self._turn():
            return await self._sync(await self._shared.runs.get(run_id))
        return None

    async def _sync(self, run: Run) -> str | None:
        session_id = run.origin.session_id
        if session_id is None or session_id not in self.sessions:
            return None
        owed = await self._shared.deliveries.of_run(run.run_id) if run.outcome else None
        announce = owed is not None and owed.call_id not in self._shared.in_transit
        if run.outcome and run.run_id not in self._jobs and not announce:
            return None
        job = self._jobs.get(run.run_id, _Job())
        if run == job.last_seen:
            return job.job_id
        update = JobUpdate(
            key=run.run_id,
            session_id=session_id,
            label=run.label,
            output=run_wording.job_output(run, job.last_seen, job.cursor),
            cursor=run.milestones[-1].seq if run.milestones else job.cursor,
            progress=run_wording.progress(run),
            end=run_wording.job_end(run, announce=announce),
        )
        job_id = await (self._announce(owed.call_id, update) if owed and announce else self._send(update))
        self._jobs[run.run_id] = _Job(update.cursor, job_id, run)
        self._runs_by_job[job_id] = run.run_id
        if run.outcome:
            del self._jobs[run.run_id]
        return job_id

    async def announce_task(self, call_id: str, session_id: str, text: str, *, succeeded: bool) -> None:
        """For an orchestration whose caller could not wait for the result."""
        async with self._turn():
            end = JobEnd("completed" if succeeded else "failed", text.partition("\n")[0], announce=True)
            await self._announce(call_id, JobUpdate(call_id, session_id, "SAGE task", text, end=end))

    async def _announce_cut(self, call_id: str, route_id: str, session_id: str) -> None:
        """The call never returned, so this is the only way for the session to learn the route's id."""
        deliveries = self._shared.deliveries
        if not await deliveries.of_call(call_id) or call_id in self._shared.in_transit:
            return
        if await self._is_worth_resuming(call_id):
            text = sage_wording.interrupted(route_id)
            end = JobEnd("failed", text, announce=True)
            await self._announce(call_id, JobUpdate(call_id, session_id, "SAGE task", text, end=end))
        else:
            await deliveries.settle(call_id)

    async def _is_worth_resuming(self, call_id: str) -> bool:
        """Not if it was refused or cancelled, or if a later call has taken it over."""
        try:
            view = await self._shared.routing.orchestrations.get(OrchestrationRef(request_id=call_id))
        except SidecarError as error:
            if error.code != "SAGE_ROUTE_NOT_FOUND":
                raise
            return False
        return view.status != "aborted"

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """One change at a time. One that fails never affects its run, and what it owed stays owed."""
        async with self._lock:
            try:
                yield
            except SidecarError as error:
                log.debug("job.failed", extra={"cause": error.message})

    async def _announce(self, call_id: str, update: JobUpdate) -> str:
        # Another dsh may have the same session open.
        self._shared.in_transit.add(self._caller, "notice", call_id)
        try:
            job_id = await self._send(update)
            await self._shared.deliveries.settle(call_id)
        finally:
            self._shared.in_transit.drop(self._caller, "notice")
        return job_id

    async def _send(self, update: JobUpdate) -> str:
        return (await self._caller.request(DSH_JOB, update)).job_id
