"""The `runs` table."""

import aiosqlite
import msgspec

from dsh_sidecar.keeper.contract import STREAM
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import ListRuns, Run
from dsh_sidecar.store.database import Database


def folder_of_runs(database: Database) -> str:
    return f"{database.path.parent}/runs"


def _stored_run(database: Database, view: bytes) -> Run:
    run = database.decode(view, Run)
    # The state folder may have been moved or restored since the run ended.
    run.stream_path = f"{folder_of_runs(database)}/{run.run_id}/{STREAM}"
    return run


class RunRow(msgspec.Struct):
    run_id: str
    request_id: str | None
    state: str
    cwd: str
    session_id: str | None
    created_at: int
    request: bytes


async def insert(tx: aiosqlite.Connection, row: RunRow) -> None:
    # A refused start whose row could not be deleted must not block its own retry.
    await tx.execute("DELETE FROM runs WHERE request_id = ? AND state = 'admitting'", (row.request_id,))
    await tx.execute(
        "INSERT INTO runs (run_id, request_id, state, cwd, session_id, created_at, request)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        msgspec.structs.astuple(row),
    )


async def mark_live(tx: aiosqlite.Connection, run_id: str) -> None:
    await tx.execute("UPDATE runs SET state = 'live' WHERE run_id = ?", (run_id,))


async def mark_finished(tx: aiosqlite.Connection, run: Run, folder_bytes: int) -> None:
    view = msgspec.json.encode(run)
    await tx.execute(
        "UPDATE runs SET state = 'finished', finished_at = ?, bytes = ?, view = ? WHERE run_id = ?",
        (run.finished_at, folder_bytes + len(view), view, run.run_id),
    )


async def delete(tx: aiosqlite.Connection, run_ids: list[str]) -> None:
    await tx.executemany("DELETE FROM runs WHERE run_id = ?", [(run_id,) for run_id in run_ids])


async def is_empty(database: Database) -> bool:
    return not await database.rows("SELECT 1 FROM runs LIMIT 1")


async def unfinished(database: Database) -> list[tuple[str, bytes]]:
    """The state and request of each, oldest first."""
    return await database.rows("SELECT state, request FROM runs WHERE state != 'finished' ORDER BY seq")


async def id_for_request(database: Database, request_id: str) -> str | None:
    rows = await database.rows(
        "SELECT run_id FROM runs WHERE request_id = ? AND state != 'admitting'", (request_id,)
    )
    return rows[0][0] if rows else None


async def find(database: Database, prefix: str) -> tuple[str, Run | None]:
    """The one run whose id starts with `prefix`, and its final view if it has finished."""
    rows = await database.rows(
        "SELECT run_id, view FROM runs WHERE run_id >= ?1 AND run_id < ?1 || '~' AND state != 'admitting' LIMIT 2",
        (prefix,),
    )
    if not rows:
        raise SidecarError("RUN_NOT_FOUND", f"There is no run {prefix!r}. `dsh-sidecar status` lists them.")
    if len(rows) > 1:
        raise SidecarError(
            "RUN_AMBIGUOUS", f"{prefix!r} starts both {rows[0][0]} and {rows[1][0]}. Give more of the id."
        )
    run_id, view = rows[0]
    return run_id, view and _stored_run(database, view)


async def request_of(database: Database, run_id: str) -> bytes:
    [(request,)] = await database.rows("SELECT request FROM runs WHERE run_id = ?", (run_id,))
    return bytes(request)


async def page(database: Database, query: ListRuns) -> list[tuple[str, Run | None]]:
    """Ids and final views, newest first. A live run's state is not stored, so those are not cut to the limit."""
    filters = {
        "cwd = ?": query.cwd and (query.cwd.rstrip("/") or "/"),
        "session_id = ?": query.session_id,
        "seq < (SELECT seq FROM runs WHERE run_id = ?)": query.before
        and (await find(database, query.before))[0],
    }
    filters = {clause: value for clause, value in filters.items() if value is not None}
    state, limit = {
        None: ("state != 'admitting'", query.limit),
        "finished": ("state = 'finished'", query.limit),
    }.get(query.state, ("state != 'finished'", -1))
    brief = "json_set(CAST(view AS TEXT), '$.stories', json('[]'), '$.milestones', json('[]'))"
    # A damaged view is passed on as it is, for the decoder to find.
    view = f"CASE WHEN json_valid(CAST(view AS TEXT)) THEN CAST({brief} AS BLOB) ELSE view END"
    rows = await database.rows(
        f"SELECT run_id, {view if query.brief else 'view'} FROM runs"
        f" WHERE {' AND '.join([state, *filters])} ORDER BY seq DESC LIMIT ?",
        (*filters.values(), limit),
    )
    return [(run_id, view and _stored_run(database, view)) for run_id, view in rows]


async def last_finished(database: Database, count: int) -> list[Run]:
    """In the order in which they ended."""
    rows = await database.rows(
        "SELECT view FROM runs WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?", (count,)
    )
    return [_stored_run(database, view) for (view,) in reversed(rows)]


async def finished_bytes(database: Database) -> int:
    [(total,)] = await database.rows("SELECT total(bytes) FROM runs WHERE finished_at IS NOT NULL")
    return int(total)


async def oldest_finished(database: Database, count: int) -> list[tuple[str, int, int]]:
    """The id, end and size of each."""
    return await database.rows(
        "SELECT run_id, finished_at, bytes FROM runs WHERE finished_at IS NOT NULL ORDER BY finished_at LIMIT ?",
        (count,),
    )


async def one_request_per_directory(database: Database) -> list[bytes]:
    rows = await database.rows(
        "SELECT request FROM runs WHERE seq IN (SELECT max(seq) FROM runs GROUP BY cwd)"
    )
    return [request for (request,) in rows]
