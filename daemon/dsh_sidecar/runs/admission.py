"""Makes a run exist, so that a crash at any line leaves either a whole run or none.

The row comes first, as `admitting`, so that no keeper is ever unknown. It turns `live` once the
keeper holds its orders, and only then is the client told. A new daemon discards `admitting` rows.
"""

import contextlib
import os

import msgspec

from dsh_sidecar.baro.command import GOAL_FILE_FLAG
from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.runs.folder import GOAL, REQUEST, RESULT, RunFolder
from dsh_sidecar.runs.keeper_link import KeeperLink, start_keeper
from dsh_sidecar.runs.request import Launch, Request
from dsh_sidecar.settings.files import Config
from dsh_sidecar.store import runs as table
from dsh_sidecar.store.database import Database


async def admit(
    database: Database, folder: RunFolder, request: Request, launch: Launch, config: Config, *, by_file: bool
) -> KeeperLink:
    async with database.transaction() as tx:
        await table.insert(tx, _row(request, "admitting"))
    link = None
    try:
        link = _set_up(folder, request, launch, config, by_file=by_file)
        async with database.transaction() as tx:
            await table.mark_live(tx, request.run_id)
    except SidecarError:
        with contextlib.suppress(SidecarError):
            await _discard(database, folder, request, link or KeeperLink(folder))
        raise
    return link


def _set_up(
    folder: RunFolder, request: Request, launch: Launch, config: Config, *, by_file: bool
) -> KeeperLink:
    try:
        folder.create()
        folder.write(REQUEST, msgspec.json.encode(request))
        if by_file:
            folder.write(GOAL, request.start.goal.encode())
        launch.argv += [GOAL_FILE_FLAG, folder.file(GOAL)] if by_file else ["--", request.start.goal]
        return start_keeper(folder, request, launch, output_cap=int(config.max_output_mb * 1e6))
    except OSError as error:
        raise SidecarError(
            "STORE_UNAVAILABLE",
            f"Cannot set up the run in {folder.path}: {error.strerror}. Nothing was started. "
            "Check that the disk has room and is writable, then try again.",
        ) from error


async def _discard(database: Database, folder: RunFolder, request: Request, link: KeeperLink) -> None:
    link.send(contract.STOP, b"cancelled")
    while link.is_alive():
        await link.wait_for_news()
    await link.reap()
    link.close()
    folder.remove()
    async with database.transaction() as tx:
        await table.delete(tx, [request.run_id])


async def recover(database: Database, runs_dir: str) -> list[Request]:
    """The runs that an earlier daemon acknowledged and did not finish, oldest first."""
    if await table.is_empty(database) and os.path.isdir(runs_dir):
        await _rebuild(database, runs_dir)
    live = []
    for state, raw in await table.unfinished(database):
        request = database.decode(raw, Request)
        if state == "live":
            live.append(request)
        else:
            folder = RunFolder(runs_dir, request.run_id)
            await _discard(database, folder, request, KeeperLink(folder))
    return live


async def _rebuild(database: Database, runs_dir: str) -> None:
    """Fills a new database from the folders, after the old one was damaged or deleted."""
    folders = [RunFolder(runs_dir, entry.name) for entry in os.scandir(runs_dir) if entry.is_dir()]
    # A folder under another name is somebody's copy.
    found = [
        (request, folder)
        for folder in folders
        if (request := folder.load(REQUEST, Request)) and os.path.basename(folder.path) == request.run_id
    ]
    async with database.transaction() as tx:
        for request, folder in sorted(found, key=lambda pair: pair[0].created_at):
            await table.insert(tx, _row(request, "live"))
            if run := folder.load(RESULT, Run):
                await table.mark_finished(tx, run, folder.tidy())


def _row(request: Request, state: str) -> table.RunRow:
    start = request.start
    return table.RunRow(
        request.run_id,
        start.request_id,
        state,
        start.cwd,
        start.origin.session_id,
        request.created_at,
        msgspec.json.encode(request),
    )
