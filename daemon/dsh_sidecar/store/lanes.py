"""The tables of what is known of each lane apart from its skill: its pause, and how long its runs took."""

from typing import Literal, NamedTuple

import aiosqlite

from dsh_sidecar.store.database import Database

KEPT_DURATIONS = 500

# Only a dsh subagent can be `unreachable`.
AgentFault = Literal["rate_limit", "login", "unreachable"]


class Pause(NamedTuple):
    """Without `until` it lasts until a person ends it. `strikes` counts the refusals in a row."""

    reason: AgentFault | Literal["paused"]
    since: int
    until: int | None = None
    strikes: int = 1

    def is_over(self, now: int) -> bool:
        return self.until is not None and self.until <= now


async def pauses(database: Database) -> dict[str, Pause]:
    return {name: Pause(*rest) for name, *rest in await database.rows("SELECT * FROM pauses")}


async def save_pause(tx: aiosqlite.Connection, name: str, pause: Pause) -> None:
    await tx.execute("REPLACE INTO pauses VALUES (?, ?, ?, ?, ?)", (name, *pause))


async def delete_pauses(tx: aiosqlite.Connection, names: list[str]) -> None:
    await tx.executemany("DELETE FROM pauses WHERE name = ?", [(name,) for name in names])


async def durations(database: Database) -> list[tuple[str, str, int]]:
    """The lane, directory and milliseconds of each, oldest first."""
    return await database.rows("SELECT lane, cwd, duration_ms FROM sage_durations ORDER BY seq")


async def add_duration(tx: aiosqlite.Connection, duration: tuple[str, str, int]) -> None:
    await tx.execute("INSERT INTO sage_durations (lane, cwd, duration_ms) VALUES (?, ?, ?)", duration)
    await tx.execute("DELETE FROM sage_durations WHERE seq <= last_insert_rowid() - ?", (KEPT_DURATIONS,))
