"""Removes old finished runs, and lists what baro left behind."""

from collections.abc import AsyncIterator

import anyio

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.runs import Leftovers
from dsh_sidecar.runs.folder import RunFolder
from dsh_sidecar.runs.git import Repository
from dsh_sidecar.runs.request import Request
from dsh_sidecar.store import runs as table
from dsh_sidecar.store.database import Database

_DAY_MS = 86_400_000
_BATCH = 200
# Someone may be about to read a run that has just ended, however large it is.
_SIZE_GRACE_MS = 60_000


async def remove_expired(
    database: Database, runs_dir: str, *, days: float, megabytes: float
) -> AsyncIterator[dict[str, int]]:
    """Oldest first, by age and then by total size. Yields each batch of ids with their sizes."""
    excess = await table.finished_bytes(database) - megabytes * 1e6
    now = now_ms()
    while True:
        batch = {}
        for run_id, finished_at, size in await table.oldest_finished(database, _BATCH):
            age = now - finished_at
            if age >= days * _DAY_MS or (excess > 0 and age > _SIZE_GRACE_MS):
                batch[run_id] = size
                excess -= size
        if not batch:
            return
        # Folders go first. That frees room on a full disk, and after a crash the rows lead here again.
        for run_id in batch:
            RunFolder(runs_dir, run_id).remove()
            await anyio.lowlevel.checkpoint()
        async with database.transaction() as tx:
            await table.delete(tx, list(batch))
        yield batch


async def find_leftovers(database: Database, *, busy_trees: list[str]) -> list[Leftovers]:
    """A live run's worktrees are not leftovers, so its repository is passed over."""
    requests = [database.decode(raw, Request) for raw in await table.one_request_per_directory(database)]
    by_tree = {request.work_tree: request for request in requests if request.work_tree not in busy_trees}
    found = [
        await Repository(tree, request.tool_environment()).leftovers() for tree, request in by_tree.items()
    ]
    return [leftovers for leftovers in found if leftovers.worktrees or leftovers.branches]
