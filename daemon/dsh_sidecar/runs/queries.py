"""Finds runs, live or finished, and says how the lanes stand."""

import os
from contextlib import suppress

from msgspec.structs import replace

from dsh_sidecar.git.repository import find_repository
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import ListRuns, Run, RunList
from dsh_sidecar.runs import views
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.review import Reviews
from dsh_sidecar.store import runs as table


class Queries:
    def __init__(self, live: dict[str, LiveRun], archive: Archive, reviews: Reviews) -> None:
        self._live = live
        self._archive = archive
        self._reviews = reviews

    async def find(self, prefix: str) -> LiveRun | FinishedRun:
        while not (run := self._live.get(prefix)):
            row = await table.find(self._archive.database, prefix)
            if row.run_id not in self._live and (finished := self._archive.finished(row)):
                return finished
            # It is live, or was just then being admitted or recorded.
            prefix = row.run_id
        return run

    def view(self, run: LiveRun | FinishedRun) -> Run:
        if isinstance(run, LiveRun):
            return views.live_view(run)
        return views.finished_view(run, self._archive.folder(run.request.run_id))

    async def get(self, prefix: str) -> Run:
        run = await self.find(prefix)
        if isinstance(run, FinishedRun):
            run = (await self._reviews.notice_merged([run])).get(run.request.run_id, run)
        return self.view(run)

    async def list(self, query: ListRuns) -> RunList:
        if query.repository:
            query = replace(query, repository=await _project_of(query.repository))
        # Taken before the query, so that a run which finishes during it is not missed.
        earlier = dict(self._live)
        found = [
            run
            for row in await table.page(self._archive.database, query)
            if (run := self._archive.finished(row) or earlier.get(row.run_id) or self._live.get(row.run_id))
        ]
        merged = await self._reviews.notice_merged([run for run in found if isinstance(run, FinishedRun)])
        runs = [self.view(merged.get(run.request.run_id, run)) for run in found]
        runs = [
            views.brief(run) if query.brief else run
            for run in runs
            if query.review in (None, run.review)
            and (query.state in (None, run.state) or (query.state == "live" and not run.outcome))
        ]
        return RunList(runs[: query.limit], await table.count_pending(self._archive.database))


async def _project_of(directory: str) -> str:
    """A repository that is gone is still known by its path."""
    if os.path.isdir(directory):
        with suppress(SidecarError):
            return (await find_repository(directory, os.environ)).main
    return os.path.realpath(directory)
