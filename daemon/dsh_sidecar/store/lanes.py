"""The tables of what is known of each lane apart from its skill: its card, its rest, its recent runs."""

import aiosqlite
import msgspec

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.routing import Resting
from dsh_sidecar.protocol.sage import TokenPrices
from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.store.database import Database

KEPT_DURATIONS = 500


class Card(Message):
    """What a lane was hired for and at what price, which is what its run is measured against."""

    learner: str
    plan: PlanRecord
    prices: TokenPrices | None


async def cards(database: Database) -> dict[str, Card]:
    rows = await database.rows("SELECT lane, CAST(card AS BLOB) FROM sage_lanes")
    return {lane: database.decode(card, Card) for lane, card in rows}


async def save_card(tx: aiosqlite.Connection, lane: str, card: Card) -> None:
    await tx.execute("REPLACE INTO sage_lanes VALUES (?, ?)", (lane, msgspec.json.encode(card)))


async def rests(database: Database) -> list[Resting]:
    return [Resting(*row) for row in await database.rows("SELECT agent_id, cause, until FROM sage_rests")]


async def save_rest(tx: aiosqlite.Connection, rest: Resting) -> None:
    await tx.execute("REPLACE INTO sage_rests VALUES (?, ?, ?)", msgspec.structs.astuple(rest))


async def delete_rest(tx: aiosqlite.Connection, agent_id: str) -> None:
    await tx.execute("DELETE FROM sage_rests WHERE agent_id = ?", (agent_id,))


async def durations(database: Database) -> list[tuple[str, str, int]]:
    """The lane, directory and milliseconds of each, oldest first."""
    return await database.rows("SELECT lane, cwd, duration_ms FROM sage_durations ORDER BY seq")


async def add_duration(tx: aiosqlite.Connection, duration: tuple[str, str, int]) -> None:
    await tx.execute("INSERT INTO sage_durations (lane, cwd, duration_ms) VALUES (?, ?, ?)", duration)
    await tx.execute("DELETE FROM sage_durations WHERE seq <= last_insert_rowid() - ?", (KEPT_DURATIONS,))
