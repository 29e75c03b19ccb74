"""Removes old finished runs. Work that awaits review is never among them."""

import contextlib
import logging
import math

import anyio

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Cleaned, Leftovers
from dsh_sidecar.runs.archive import Archive, FinishedRun
from dsh_sidecar.runs.feed import Feed
from dsh_sidecar.runs.homecoming import clear_workspaces
from dsh_sidecar.settings.files import CurrentConfig
from dsh_sidecar.store import history
from dsh_sidecar.store import runs as table
from dsh_sidecar.workspaces.bases import forget
from dsh_sidecar.workspaces.branches import discard
from dsh_sidecar.workspaces.merged import merged_runs

log = logging.getLogger(__name__)

_DAY_MS = 86_400_000
_BATCH = 200
_INTERVAL = 60
# Someone may be about to read a run that has just ended, however large it is.
_SIZE_GRACE_MS = 60_000


class Retention:
    def __init__(self, archive: Archive, feed: Feed, config: CurrentConfig) -> None:
        self._archive = archive
        self._feed = feed
        self._config = config
        self._lock = anyio.Lock()
        self._applied_at = -math.inf

    async def apply_if_due(self) -> None:
        if anyio.current_time() >= self._applied_at + _INTERVAL:
            self._applied_at = anyio.current_time()
            try:
                await self.apply(None)
            except SidecarError as error:
                log.warning("retention.failed", extra={"cause": error.message})

    async def apply(self, days: float | None) -> Cleaned:
        """Oldest first, by age and then by total size."""
        database, config, cleaned = self._archive.database, self._config.value, Cleaned(0, 0, [])
        longest = (config.retention_days if days is None else days) * _DAY_MS
        async with self._lock:
            excess, now = await table.finished_bytes(database) - config.retention_mb * 1e6, now_ms()
            while True:
                batch = []
                for run_id, settled_at, size in await table.longest_settled(database, _BATCH):
                    if now - settled_at >= longest or (excess > 0 and now - settled_at > _SIZE_GRACE_MS):
                        batch.append(run_id)
                        excess -= size
                        cleaned.bytes_freed += size
                if not batch:
                    return cleaned
                # Folders go first. That frees room on a full disk, and after a crash the rows lead here again.
                for run_id in batch:
                    cleaned.leftovers += await self._remove(await self._archive.find_finished(run_id))
                with contextlib.suppress(OSError):
                    await history.archive(database, batch)
                async with database.transaction() as tx:
                    await table.delete(tx, batch)
                self._feed.forget(batch)
                cleaned.runs_removed += len(batch)

    async def _remove(self, run: FinishedRun) -> list[Leftovers]:
        """Unmerged work that nobody has reviewed stays in the repository, and is returned."""
        request, result = run
        self._archive.folder(request.run_id).remove()
        if not request.repository:
            return []
        await clear_workspaces(request.run_id, None)
        if result.trail.extras and not result.reviewed_at:
            return [Leftovers(request.project, [], result.trail.extras)]
        work = result.trail.work(request.run_id) if result.review == "landed" else None
        with contextlib.suppress(SidecarError):
            # The user may have undone the landing since, and then its branch holds the only copy.
            if work and await merged_runs(request.repository, [work], request.tools):
                await discard(request.repository, work, result.branch, request.tools)
            await forget(request.repository, request.run_id, request.tools)
        return []
