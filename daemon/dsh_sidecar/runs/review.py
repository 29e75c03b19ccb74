"""What becomes of a finished run's work: it is read, landed, discarded, or taken up by another run."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from dsh_sidecar.baro.verdict import is_completed
from dsh_sidecar.clock import now_ms
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.programs import UMASK
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.review import Diff, Review, ReviewNote
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.runs import DiffRun, DiscardRun, LandRun
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.concluding import with_branch
from dsh_sidecar.runs.environment import split_environment
from dsh_sidecar.runs.feed import Feed
from dsh_sidecar.runs.homecoming import clear_workspaces
from dsh_sidecar.runs.landing import land_work
from dsh_sidecar.runs.launcher import Launcher
from dsh_sidecar.runs.records import Request, Result
from dsh_sidecar.runs.views import finished_view
from dsh_sidecar.store import runs as table
from dsh_sidecar.workspaces import branches, changes
from dsh_sidecar.workspaces.merged import merged_runs
from dsh_sidecar.workspaces.records import Work


class Reviews:
    def __init__(self, archive: Archive, lanes: Lanes, feed: Feed) -> None:
        self._archive = archive
        self._lanes = lanes
        self._feed = feed
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def holding(self, prefix: str) -> AsyncIterator[FinishedRun]:
        """The run as it stands, which nothing else changes meanwhile."""
        run_id = (await table.find(self._archive.database, prefix)).run_id
        async with self._locks.setdefault(run_id, anyio.Lock()):
            yield await self._archive.find_finished(run_id)

    async def diff(self, wanted: DiffRun) -> Diff:
        run = await self._archive.find_finished(wanted.run_id)
        if run.result.trail.stranded:
            async with self.holding(wanted.run_id) as run:
                run = await self.at_home(run)
        request, base = run.request, run.result.trail.base
        if not request.repository or not base:
            raise _no_work(request, "so there is nothing to compare")
        work = run.result.trail.work(request.run_id) or Work(request.run_id, base, base.commit)
        return await changes.diff(request.repository, work, request.tools, stat=wanted.stat, path=wanted.path)

    async def land(self, wanted: LandRun, submitter: Submitter) -> FinishedRun:
        UMASK.set(submitter.umask)
        async with self.holding(wanted.run_id) as run:
            # Without its repository the landing is refused, in those words.
            with suppress(SidecarError):
                run = await self.at_home(run)
            request, base = run.request, run.result.trail.base
            if not run.result.review or not base:
                raise _no_work(request, "so there is nothing to land")
            earlier = [each.run_id for each in base.earlier]
            if not wanted.force and run.result.review != "landed":
                await self._refuse_unless_sound(run, earlier)
            launcher = _launcher(run, submitter)
            result, refusal = await land_work(run, wanted, launcher, self._archive.folder(request.run_id))
            if not (refusal and run.result.review == "landed"):
                run = await self._save(request, result)
        if refusal:
            raise refusal
        await self._mark_landed(earlier, ReviewNote(f"Its work landed with run {request.run_id}."))
        return run

    async def discard(self, wanted: DiscardRun) -> FinishedRun:
        async with self.holding(wanted.run_id) as run:
            with suppress(SidecarError):
                run = await self.at_home(run)
            request, result = run
            if result.review == "landed" and await self._merged([run]):
                if not wanted.wrong:
                    raise SidecarError(
                        "RUN_LANDED",
                        f"Run {request.run_id} has landed, and a discard would not take it back. Undo that first. "
                        "`--wrong` only tells its lane that the work was wrong.",
                    )
            elif result.review != "discarded":
                note = await _drop_branch(run)
                result = _reviewed(result, "discarded" if result.review else None, note)
            is_news = wanted.wrong and not result.was_wrong
            return await self._save(
                request, replace(result, was_wrong=result.was_wrong or wanted.wrong), overturns=is_news
            )

    async def mark_followed(self, run: FinishedRun, by: str, *, is_replaced: bool) -> None:
        """Call it while holding the run."""
        result = replace(run.result, followed_by=by)
        if is_replaced and result.review == "pending":
            await _drop_branch(run)
            note = ReviewNote(f"Run {by} has taken its place, with its work.")
            result = _reviewed(result, "revised", note)
        await self._save(run.request, result)

    async def notice_merged(self, runs: list[FinishedRun]) -> dict[str, FinishedRun]:
        """Work that the user has merged by hand counts as landed. Returns the runs that this changed."""
        merged = await self._merged([run for run in runs if run.result.review == "pending"])
        return await self._mark_landed(merged, ReviewNote("Its work has been merged."))

    async def _mark_landed(self, run_ids: Iterable[str], note: ReviewNote) -> dict[str, FinishedRun]:
        changed = {}
        for run_id in run_ids:
            # One that is being landed now must not hold up a look at the others.
            if run_id not in self._locks:
                with suppress(SidecarError):
                    async with self.holding(run_id) as (request, result):
                        if result.review == "pending":
                            result = _reviewed(result, "landed", note)
                        changed[run_id] = await self._save(request, result)
        return changed

    async def at_home(self, run: FinishedRun) -> FinishedRun:
        """Call it while holding the run. It brings home work whose repository was away when the run ended."""
        if run.result.review != "pending" or run.result.branch:
            return run
        run = await self._save(run.request, await with_branch(*run, run.request.tools))
        await clear_workspaces(run.request.run_id, run.result.trail)
        return run

    async def _refuse_unless_sound(self, run: FinishedRun, earlier: list[str]) -> None:
        request, result = run
        if result.review in ("discarded", "revised"):
            fault = f"was {result.review}"
        elif not is_completed(result.classification):
            fault = f"did not complete ({result.classification})"
        else:
            below = [each for run_id in earlier if (each := await self._find(run_id))]
            discarded = [
                each.request.run_id
                for each in below
                if each.result.review == "discarded" and not each.result.followed_by
            ]
            if not discarded:
                return
            fault = f"holds the work of run {discarded[0]}, which was discarded"
        raise SidecarError(
            "LAND_BLOCKED", f"Run {request.run_id} {fault}. To land it all the same, use `--force`."
        )

    async def _merged(self, runs: list[FinishedRun]) -> set[str]:
        by_checkout: dict[str, list[tuple[Repository, Work, Request]]] = defaultdict(list)
        for request, result in runs:
            if request.repository and (work := result.trail.work(request.run_id)):
                by_checkout[request.repository.top].append((request.repository, work, request))
        merged: set[str] = set()

        async def look(found: list[tuple[Repository, Work, Request]]) -> None:
            repository, _, request = found[0]
            # A repository that is away has merged nothing that we could know of.
            with suppress(SidecarError):
                merged.update(await merged_runs(repository, [work for _, work, _ in found], request.tools))

        async with anyio.create_task_group() as tasks:
            for found in by_checkout.values():
                tasks.start_soon(look, found)
        return merged

    async def _find(self, run_id: str) -> FinishedRun | None:
        with suppress(SidecarError):
            return await self._archive.find_finished(run_id)
        return None

    async def _save(self, request: Request, result: Result, *, overturns: bool = False) -> FinishedRun:
        run = FinishedRun(request, result)
        # What git has done must be recorded, even if the caller has left.
        with anyio.CancelScope(shield=True):
            async with self._archive.database.transaction() as tx:
                await self._archive.save_result(tx, run)
                if overturns and result.trail.attempts:
                    await self._lanes.learning.overturn(tx, result.trail.attempts[-1].taught)
        self._feed.amended(finished_view(run, self._archive.folder(request.run_id)))
        return run


def _reviewed(result: Result, review: Review | None, note: ReviewNote) -> Result:
    return replace(result, review=review, review_note=note, reviewed_at=now_ms(), why_not_in_checkout=None)


async def _drop_branch(run: FinishedRun) -> ReviewNote:
    request, work = run.request, run.result.trail.work(run.request.run_id)
    if not work or not request.repository or not request.repository.is_present:
        return ReviewNote("Discarded. It had no branch to take away.")
    return await branches.discard(request.repository, work, run.result.branch, request.tools)


def _launcher(run: FinishedRun, submitter: Submitter) -> Launcher:
    """The check runs in the environment of whoever lands, with the credentials that the run was allowed."""
    request, attempts = run.request, run.result.trail.attempts
    lane = request.lane(attempts[-1].shown.lane) if attempts else request.lanes[0]
    settings = request.settings(lane.name)
    split = split_environment(submitter.env, settings.env, [*settings.pass_env, *lane.credential_names])
    env = request.tools | split.plain | split.credentials
    return Launcher(request.run_id, settings, submitter.with_env(env), split.credentials)


def _no_work(request: Request, consequence: str) -> SidecarError:
    cause = (
        "left no work"
        if request.repository
        else "worked in the checkout itself, before there were workspaces"
    )
    return SidecarError("NO_WORK", f"Run {request.run_id} {cause}, {consequence}.")
