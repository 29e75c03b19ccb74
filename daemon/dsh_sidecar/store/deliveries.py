"""Which dsh session is still owed which outcome."""

from typing import NamedTuple

from dsh_sidecar.store.database import Database

_KEPT_DAYS = 365


class Delivery(NamedTuple):
    """Neither id is set while the run is being admitted, if it was refused, or once it has been cleaned."""

    call_id: str
    route_id: str | None
    run_id: str | None


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, call_id: str, session_id: str, route_id: str | None = None) -> None:
        """Also forgets what is owed to sessions that nobody has opened for a year."""
        async with self._database.transaction() as tx:
            await tx.execute(
                "DELETE FROM deliveries WHERE created_at < strftime('%s', 'now') - ?", (_KEPT_DAYS * 86400,)
            )
            await tx.execute(
                "INSERT INTO deliveries (call_id, session_id, route_id) VALUES (?, ?, ?)",
                (call_id, session_id, route_id),
            )

    async def settle(self, call_id: str) -> None:
        async with self._database.transaction() as tx:
            await tx.execute("DELETE FROM deliveries WHERE call_id = ?", (call_id,))

    async def of_call(self, call_id: str) -> Delivery | None:
        return next(iter(await self._where("call_id", call_id)), None)

    async def of_run(self, run_id: str) -> Delivery | None:
        return next(iter(await self._where("run_id", run_id)), None)

    async def of_session(self, session_id: str) -> list[Delivery]:
        return await self._where("deliveries.session_id", session_id)

    async def _where(self, column: str, value: str) -> list[Delivery]:
        rows = await self._database.rows(
            "SELECT call_id, deliveries.route_id, run_id "
            f"FROM deliveries LEFT JOIN runs ON runs.request_id = call_id WHERE {column} = ? ORDER BY seq",
            (value,),
        )
        return [Delivery(*row) for row in rows]
