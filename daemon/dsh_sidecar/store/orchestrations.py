"""The `sage_orchestrations` table: the views of the newest finished orchestrations."""

import aiosqlite
import msgspec

from dsh_sidecar.protocol.orchestration import Orchestration, OrchestrationRef
from dsh_sidecar.store.database import Database

_KEPT = 1000
_decode_view = msgspec.json.Decoder(Orchestration).decode


async def add(tx: aiosqlite.Connection, view: Orchestration, request_id: str | None) -> None:
    """The first view of an orchestration stands."""
    await tx.execute(
        "INSERT OR IGNORE INTO sage_orchestrations (route_id, request_id, session_id, view) VALUES (?, ?, ?, ?)",
        (view.route_id, request_id, view.session_id, msgspec.json.encode(view)),
    )
    await tx.execute(
        "DELETE FROM sage_orchestrations WHERE seq <= (SELECT max(seq) FROM sage_orchestrations) - ?",
        (_KEPT,),
    )


async def exact(database: Database, ref: OrchestrationRef) -> Orchestration | None:
    column, value = ("route_id", ref.route_id) if ref.route_id else ("request_id", ref.request_id)
    rows = await database.rows(f"SELECT view FROM sage_orchestrations WHERE {column} = ? LIMIT 1", (value,))
    return _decode_view(rows[0][0]) if rows else None


async def matching(database: Database, ref: OrchestrationRef) -> list[Orchestration]:
    """At most two, which is enough to tell that a prefix is not unique."""
    rows = await database.rows(
        "SELECT view FROM sage_orchestrations"
        " WHERE (route_id >= ?1 AND route_id < ?1 || '~') OR request_id = ?2 LIMIT 2",
        (ref.route_id, ref.request_id),
    )
    return [_decode_view(view) for (view,) in rows]


async def newest(database: Database, limit: int, session_id: str | None = None) -> list[Orchestration]:
    rows = await database.rows(
        "SELECT view FROM sage_orchestrations WHERE ?1 IS NULL OR session_id = ?1 ORDER BY seq DESC LIMIT ?2",
        (session_id, limit),
    )
    return [_decode_view(view) for (view,) in rows]
