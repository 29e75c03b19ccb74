"""All that can be asked of runs, for the socket, the dsh bridge and orchestration alike."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from dsh_sidecar.baro.verdict import StopCause
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.learning.attempts import Hire
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.runs import (
    AnswerRun,
    Cleaned,
    DiscardRun,
    FollowUp,
    LandRun,
    RetryRun,
    ReviseRun,
    Run,
    SendToStory,
    StartRun,
)
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs import admission, follow_ups
from dsh_sidecar.runs.admission import Beginning
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.control import QueueControl
from dsh_sidecar.runs.feed import KEPT_FINISHED, Feed
from dsh_sidecar.runs.homecoming import LANDING, clear_workspaces, runs_with_workspaces
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.runs.lifecycle import Finished
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.observer import Consequences
from dsh_sidecar.runs.obstacles import require_installation
from dsh_sidecar.runs.queries import Queries
from dsh_sidecar.runs.records import Request
from dsh_sidecar.runs.request import Proposal, propose, settings_in
from dsh_sidecar.runs.retention import Retention
from dsh_sidecar.runs.review import Reviews
from dsh_sidecar.runs.supervisor import Supervisor
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.settings.files import CurrentConfig
from dsh_sidecar.settings.layers import Settings
from dsh_sidecar.store import runs as table
from dsh_sidecar.store.database import Database

log = logging.getLogger(__name__)


class Runs:
    """`agents` are the SAGE agents of the caller, of which those that are baro's count as lanes."""

    def __init__(self, database: Database, lanes: Lanes, vault: Vault, tasks: TaskGroup) -> None:
        self.feed = Feed()
        self._archive, self._vault, self._config = Archive(database), vault, CurrentConfig()
        self._live: dict[str, LiveRun] = {}
        self._admitting = anyio.Lock(fast_acquire=True)
        self._retention = Retention(self._archive, self.feed, self._config)
        self._reviews = Reviews(self._archive, lanes, self.feed)
        self._queries = Queries(self._live, self._archive, self._reviews)
        observer = Consequences(self._live.values(), lanes, self.feed, self._retention, self._config, tasks)
        self._supervisor = Supervisor(self._live, self._archive, lanes, vault, self._config, observer, tasks)
        self._control = QueueControl(self._live.values(), self._supervisor.queue, lanes, vault, self._config)
        self._lanes, self._tasks = lanes, tasks
        self.get, self.list, self.diff = self._queries.get, self._queries.list, self._reviews.diff
        self.lanes, self.supply = self._control.lanes, self._control.supply
        self.pause, self.resume = self._control.pause, self._control.resume

    async def reattach(self) -> None:
        """Takes over what earlier daemons left."""
        unfinished = await admission.recover(self._archive)
        for row in await table.last_finished(self._archive.database, KEPT_FINISHED):
            if run := self._archive.finished(row):
                self.feed.finished(self._queries.view(run))
        self._vault.keep_only([request.run_id for request, _ in unfinished])
        for request, course in unfinished:
            self._supervisor.adopt(request, course)
        self._supervisor.queue.advance()
        self._tasks.start_soon(self._supervisor.queue.advance_when_lanes_reopen)
        self._tasks.start_soon(self._follow_pauses)
        self._tasks.start_soon(self._clear_up, runs_with_workspaces() - self._live.keys())

    async def check(self, start: StartRun, submitter: Submitter, agents: Sequence[Agent] = ()) -> Proposal:
        """Raises what `start` would, and changes nothing."""
        require_installation()
        return await propose(start, submitter, agents, self._config.reload())

    async def check_follow_up(
        self, wanted: FollowUp, submitter: Submitter, agents: Sequence[Agent]
    ) -> Proposal:
        """The same for a retry or a revision, but for its new words and its base."""
        earlier = await self._archive.find_finished(wanted.run_id)
        start, agents = follow_ups.restated(earlier.request, wanted, agents)
        return await self.check(start, submitter, agents)

    async def settings_in(self, cwd: str, asked: RunSettings, submitter: Submitter) -> Settings:
        return await settings_in(cwd, asked, submitter, self._config.reload())

    async def start(
        self,
        start: StartRun,
        submitter: Submitter,
        agents: Sequence[Agent] = (),
        *,
        hired: Hire | None = None,
        on_top_of: Sequence[str] = (),
    ) -> Run:
        """`on_top_of` names finished runs whose work it needs, landed or not."""
        if known := await self.started_for(start.request_id):
            return known
        proposal = await self.check(start, submitter, agents)
        proposal.request.hire = hired
        if works := await follow_ups.work_missing_from(proposal.base, self._archive, on_top_of):
            return await self._admit(proposal, follow_ups.on_top_of(works))
        return await self._admit(proposal, await self._afresh(proposal, start.after))

    async def retry(self, wanted: RetryRun, submitter: Submitter, agents: Sequence[Agent] = ()) -> Run:
        async with self._reviews.holding(wanted.run_id) as earlier:
            going_on = follow_ups.going_on(earlier, wanted)
            if known := await self._followed_already(earlier, wanted, is_replaced=going_on is not None):
                return known
            start, agents = follow_ups.restated(earlier.request, wanted, agents)
            proposal = await self.check(start, submitter, agents)
            run = await self._admit(proposal, going_on or await self._as_before(proposal, earlier.request))
            await self._reviews.mark_followed(earlier, run.run_id, is_replaced=going_on is not None)
        return run

    async def revise(self, wanted: ReviseRun, submitter: Submitter, agents: Sequence[Agent] = ()) -> Run:
        _refuse_blank(wanted.text)
        async with self._reviews.holding(wanted.run_id) as earlier:
            if known := await self._followed_already(earlier, wanted, is_replaced=True):
                return known
            if earlier.result.review == "revised":
                raise SidecarError(
                    "RUN_REVISED", f"Run {earlier.result.followed_by} has taken its place. Revise that one."
                )
            earlier = await self._reviews.at_home(earlier)
            start, agents = follow_ups.restated(earlier.request, wanted, agents)
            start.goal = follow_ups.revised_goal(earlier, wanted)
            proposal, on_its_work = await self.check(start, submitter, agents), follow_ups.revising(earlier)
            run = await self._admit(proposal, on_its_work or await self._as_before(proposal, earlier.request))
            await self._reviews.mark_followed(earlier, run.run_id, is_replaced=True)
        return run

    async def started_for(self, request_id: str | None) -> Run | None:
        run_id = request_id and await table.id_for_request(self._archive.database, request_id)
        return await self.get(run_id) if run_id else None

    async def wait(self, run_id: str) -> Run:
        run = await self._queries.find(run_id)
        if isinstance(run, LiveRun):
            await run.has_ended.wait()
        return self._queries.view(run)

    async def cancel(self, run_id: str, cause: StopCause = "cancelled") -> Run:
        with anyio.CancelScope(shield=True):
            run = await self._queries.find(run_id)
        if isinstance(run, LiveRun):
            run.stop(cause)
        return await self.wait(run_id)

    async def answer(self, wanted: AnswerRun) -> Run:
        run = await self._steerable(wanted.run_id, wanted.text)
        question = run.watch.question() if run.watch else None
        if not run.watch or not question or wanted.question_id not in (None, question.id):
            what = "that question any more" if question else "an answer"
            raise SidecarError(
                "NO_QUESTION", f"Run {run.run_id} is not waiting for {what}. Nothing was sent."
            )
        run.watch.answer(wanted.text, run.storable(wanted.text, self._vault))
        self.feed.changed(run.run_id, lambda: self._queries.view(run))
        return self._queries.view(run)

    async def send(self, wanted: SendToStory) -> Run:
        run = await self._steerable(wanted.run_id, wanted.text)
        # baro drops a message for any other story without a word.
        running = [story.id for story in self._queries.view(run).stories if story.state == "running"]
        if not run.watch or wanted.story_id not in running:
            others = f"Running now: {', '.join(running)}." if running else "No story is running now."
            raise SidecarError("STORY_NOT_RUNNING", f"Story {wanted.story_id!r} is not running. {others}")
        run.watch.send(wanted.story_id, wanted.text)
        return self._queries.view(run)

    async def land(self, wanted: LandRun, submitter: Submitter) -> Run:
        return self._queries.view(await self._reviews.land(wanted, submitter))

    async def discard(self, wanted: DiscardRun) -> Run:
        return self._queries.view(await self._reviews.discard(wanted))

    async def clean(self, older_than_days: float | None) -> Cleaned:
        self._config.reload()
        return await self._retention.apply(older_than_days)

    async def _afresh(self, proposal: Proposal, after: str | None) -> Beginning:
        if after is None:
            return admission.from_its_base
        earlier = (await self._queries.find(after)).request
        proposal.request.after = earlier.run_id
        return follow_ups.after(earlier)

    async def _as_before(self, proposal: Proposal, earlier: Request) -> Beginning:
        return await self._afresh(proposal, await follow_ups.still_to_follow(self._archive, earlier.after))

    async def _admit(self, proposal: Proposal, beginning: Beginning) -> Run:
        request, limit = proposal.request, self._config.value.max_queued
        async with self._admitting:
            if known := await self.started_for(request.request_id):
                return known
            if sum(not run.turn and not run.course.trail.attempts for run in self._live.values()) >= limit:
                raise SidecarError(
                    "QUEUE_FULL", f"{limit} runs are queued already. Wait, cancel some, or raise `maxQueued`."
                )
            with anyio.CancelScope(shield=True):
                course = await admission.admit(self._archive, self._vault, proposal, beginning)
                run = self._supervisor.adopt(request, course)
        log.info("run.admitted", extra={"run": run.run_id, "cwd": request.cwd})
        self._supervisor.queue.advance()
        return self._queries.view(run)

    async def _followed_already(
        self, earlier: FinishedRun, wanted: FollowUp, *, is_replaced: bool
    ) -> Run | None:
        """For a repeated request. The daemon may have died between admitting the new run and marking the old."""
        known = await self.started_for(wanted.request_id)
        if known and not earlier.result.followed_by:
            await self._reviews.mark_followed(earlier, known.run_id, is_replaced=is_replaced)
        return known

    async def _steerable(self, run_id: str, text: str) -> LiveRun:
        _refuse_blank(text)
        run = await self._queries.find(run_id)
        if not isinstance(run, LiveRun) or isinstance(run.course.state, Finished):
            raise SidecarError(
                "RUN_FINISHED", f"Run {run_id} has finished. `dsh-sidecar retry` starts it again."
            )
        return run

    async def _follow_pauses(self) -> None:
        while True:
            changed = self._lanes.pauses.changed
            self._supervisor.queue.advance()
            await changed.wait()
            self.feed.nudge()

    async def _clear_up(self, run_ids: set[str]) -> None:
        """What a crash left of finished runs' workspaces and landings. One that no record knows is kept."""
        for run_id in run_ids:
            with suppress(SidecarError):
                async with self._reviews.holding(run_id) as run:
                    await Job(run_id, self._archive.folder(run_id).child(LANDING)).clear()
                    await clear_workspaces(run_id, run.result.trail)
        await self._retention.apply_if_due()


def _refuse_blank(text: str) -> None:
    if not text.strip():
        raise SidecarError("INVALID_PARAMS", "`text` is blank, and baro would ignore it. Say something.")


@asynccontextmanager
async def open_runs(database: Database, lanes: Lanes, vault: Vault) -> AsyncIterator[Runs]:
    """Leaving lets go of the runs without stopping them."""
    async with anyio.create_task_group() as tasks:
        runs = Runs(database, lanes, vault, tasks)
        try:
            await runs.reattach()
            yield runs
        finally:
            tasks.cancel_scope.cancel()
