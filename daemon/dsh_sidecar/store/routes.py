"""The `sage_routes` table: what is needed to learn from each recent route, once."""

import aiosqlite
import msgspec

from dsh_sidecar.store.database import Database

# The newest 10,000 routes are kept, and fewer where their plans are large.
_LEAST_BYTES = 4096
_KEPT_BYTES = 10_000 * _LEAST_BYTES


class RouteRow(msgspec.Struct, array_like=True):
    route_id: str
    learner: str
    plan: bytes
    revision: int | None = None
    provisional: bytes | None = None


async def save(tx: aiosqlite.Connection, row: RouteRow) -> None:
    cursor = await tx.execute(
        "REPLACE INTO sage_routes SELECT coalesce(max(position), 0) + ?, ?, ?, ?, ?, ? FROM sage_routes",
        (max(_LEAST_BYTES, len(row.plan)), *msgspec.structs.astuple(row)),
    )
    if (position := cursor.lastrowid or 0) > _KEPT_BYTES:
        await tx.execute("DELETE FROM sage_routes WHERE position <= ?", (position - _KEPT_BYTES,))


async def update(tx: aiosqlite.Connection, row: RouteRow) -> None:
    """Keeps the route's place among the recent ones, if it has one."""
    cursor = await tx.execute(
        "UPDATE sage_routes SET learner = ?2, plan = ?3, revision = ?4, provisional = ?5 WHERE route_id = ?1",
        msgspec.structs.astuple(row),
    )
    if cursor.rowcount == 0:
        await save(tx, row)


async def find(database: Database, route_id: str) -> RouteRow | None:
    rows = await database.rows(
        "SELECT CAST(learner AS BLOB), CAST(plan AS BLOB), revision, CAST(provisional AS BLOB)"
        " FROM sage_routes WHERE route_id = ?",
        (route_id,),
    )
    if not rows:
        return None
    [(learner, *rest)] = rows
    try:
        return msgspec.convert([route_id, learner.decode(), *rest], RouteRow)
    except ValueError as error:
        raise database.damaged(error) from error


async def is_empty(database: Database) -> bool:
    return not await database.rows("SELECT 1 FROM sage_routes LIMIT 1")
