"""The `runs` table, whose records are opaque here, and `run_facts`, by which they are found."""

from collections.abc import Sequence
from typing import NamedTuple

import aiosqlite

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import ListRuns
from dsh_sidecar.store.database import Database

_ROW = "SELECT run_id, state, request, course, view FROM runs"


class Row(NamedTuple):
    """`result` is set once it has finished. A run from before attempts has no `course` while it is live."""

    run_id: str
    state: str
    request: bytes
    course: bytes | None
    result: bytes | None


class Facts(NamedTuple):
    at: int
    is_finished: bool
    is_failed: bool
    review: str | None
    settled_at: int | None
    session_id: str | None
    repository: str
    cwd: str
    words: str
    run_id: str


async def insert(
    tx: aiosqlite.Connection, run_id: str, request_id: str | None, cwd: str, created_at: int, request: bytes
) -> None:
    # A refused start whose row could not be deleted must not block its own retry.
    await tx.execute("DELETE FROM runs WHERE request_id = ? AND state = 'admitting'", (request_id,))
    await tx.execute(
        "INSERT INTO runs (run_id, request_id, state, cwd, created_at, request) VALUES (?, ?, 'admitting', ?, ?, ?)",
        (run_id, request_id, cwd, created_at, request),
    )


async def save_course(tx: aiosqlite.Connection, run_id: str, course: bytes | None) -> None:
    await tx.execute("UPDATE runs SET state = 'live', course = ? WHERE run_id = ?", (course, run_id))


async def save_result(
    tx: aiosqlite.Connection, run_id: str, result: bytes, at: int, folder_bytes: int
) -> None:
    await tx.execute(
        "UPDATE runs SET state = 'finished', course = NULL, view = ?, finished_at = ?, bytes = ? WHERE run_id = ?",
        (result, at, folder_bytes + len(result), run_id),
    )


async def save_facts(tx: aiosqlite.Connection, facts: Sequence[Facts]) -> None:
    await tx.executemany(
        "REPLACE INTO run_facts SELECT seq, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM runs WHERE run_id = ?", facts
    )


async def delete(tx: aiosqlite.Connection, run_ids: list[str]) -> None:
    await tx.executemany("DELETE FROM runs WHERE run_id = ?", [(run_id,) for run_id in run_ids])


async def is_empty(database: Database) -> bool:
    return not await database.rows("SELECT 1 FROM runs LIMIT 1")


async def unfinished(database: Database) -> list[Row]:
    return await _rows(database, "WHERE state != 'finished' ORDER BY seq")


async def without_facts(database: Database, count: int) -> list[Row]:
    """Facts are filled in oldest first, so those that lack them are the newest."""
    newest = "(SELECT coalesce(max(seq), 0) FROM run_facts)"
    return await _rows(database, f"WHERE seq > {newest} AND state != 'admitting' ORDER BY seq LIMIT ?", count)


async def id_for_request(database: Database, request_id: str) -> str | None:
    rows = await database.rows(
        "SELECT run_id FROM runs WHERE request_id = ? AND state != 'admitting'", (request_id,)
    )
    return rows[0][0] if rows else None


async def find(database: Database, prefix: str) -> Row:
    """The one run whose id starts with `prefix`."""
    rows = await _rows(
        database, "WHERE run_id >= ?1 AND run_id < ?1 || '~' AND state != 'admitting' LIMIT 2", prefix
    )
    if not rows:
        raise SidecarError("RUN_NOT_FOUND", f"There is no run {prefix!r}. `dsh-sidecar status` lists them.")
    if len(rows) > 1:
        raise SidecarError(
            "RUN_AMBIGUOUS",
            f"{prefix!r} starts both {rows[0].run_id} and {rows[1].run_id}. Give more of the id.",
        )
    return rows[0]


async def page(database: Database, query: ListRuns) -> list[Row]:
    """Newest first. A live run's state is not stored, so those are not cut to the limit."""
    is_live = query.state not in (None, "finished")
    filters = {
        "instr(cwd || '/', ?) = 1": query.cwd and f"{query.cwd.rstrip('/')}/",
        "repository = ?": query.repository,
        "session_id = ?": query.session_id,
        "at >= ?": query.since,
        "at <= ?": query.until,
        "review = ?": query.review,
        "instr(words, ?)": query.text and query.text.casefold(),
        "seq < (SELECT seq FROM runs WHERE run_id = ?)": query.before
        and (await find(database, query.before)).run_id,
    }
    filters = {clause: value for clause, value in filters.items() if value is not None}
    flags = {"NOT is_finished": is_live, "is_finished": query.state == "finished", "is_failed": query.failed}
    where = " AND ".join([*filters, *(flag for flag, is_set in flags.items() if is_set)]) or "1"
    return await _rows(
        database,
        f"WHERE seq IN (SELECT seq FROM run_facts WHERE {where} ORDER BY seq DESC LIMIT ?) ORDER BY seq DESC",
        *filters.values(),
        -1 if is_live else query.limit,
    )


async def count_pending(database: Database) -> int:
    [(count,)] = await database.rows("SELECT count(*) FROM run_facts WHERE review = 'pending'")
    return int(count)


async def last_finished(database: Database, count: int) -> list[Row]:
    """In the order in which they ended."""
    return (await _rows(database, "WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT ?", count))[
        ::-1
    ]


async def finished_bytes(database: Database) -> int:
    [(total,)] = await database.rows("SELECT total(bytes) FROM runs WHERE finished_at IS NOT NULL")
    return int(total)


async def longest_settled(database: Database, count: int) -> list[tuple[str, int, int]]:
    """The id of each, when it was settled, and its size."""
    return await database.rows(
        "SELECT run_id, settled_at, bytes FROM run_facts JOIN runs USING (seq)"
        " WHERE settled_at IS NOT NULL ORDER BY settled_at LIMIT ?",
        (count,),
    )


async def _rows(database: Database, clause: str, *params: object) -> list[Row]:
    return [Row(*row) for row in await database.rows(f"{_ROW} {clause}", params)]
