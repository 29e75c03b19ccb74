"""The `history` table, and the file that keeps the rows of runs whose folders retention has removed."""

from collections.abc import Iterable
from pathlib import Path

import aiosqlite
import msgspec

from dsh_sidecar.protocol.lanes import GetUsage, UsageRow, UsageTable
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.lines import append_lines, read_lines
from dsh_sidecar.stored import Stored


class Spending(Stored):
    """One row, in the table's order. A run that made no attempt has one, with no lane."""

    run_id: str
    lane: str
    repo: str
    day: str
    at: int
    is_last: int = 0
    solved: int = 0
    landed: int = 0
    run_lacks_cost: int = 0
    lacks_cost: int = 0
    reported_usd: float = 0
    priced_usd: float = 0


async def save(tx: aiosqlite.Connection, rows: Iterable[Spending]) -> None:
    marks = ", ".join("?" * len(Spending.__struct_fields__))
    await tx.executemany(f"REPLACE INTO history VALUES ({marks})", list(map(msgspec.structs.astuple, rows)))


async def archive(database: Database, run_ids: list[str]) -> None:
    """Raises OSError. A row that is archived twice counts once."""
    marks = ", ".join("?" * len(run_ids))
    rows = await database.rows(f"SELECT * FROM history WHERE run_id IN ({marks})", run_ids)
    append_lines(_archive(database), [Spending(*row) for row in rows], durable=True)


async def restore(database: Database) -> None:
    """For a database that has lost its history."""
    if _archive(database).exists() and not await database.rows("SELECT 1 FROM history LIMIT 1"):
        async with database.transaction() as tx:
            await save(tx, read_lines(_archive(database), msgspec.json.Decoder(Spending)))


async def usage(database: Database, query: GetUsage) -> UsageTable:
    own = "count(*), sum(lacks_cost)" if query.by == "lane" else "NULL, NULL"
    groups = await database.rows(
        f"SELECT {query.by}, {own}, sum(is_last), sum(run_lacks_cost),"
        " sum(solved), sum(landed), sum(reported_usd), sum(priced_usd)"
        f" FROM history INDEXED BY history_by_{query.by} WHERE at BETWEEN ? AND ? GROUP BY 1",
        (query.since or 0, 2**62 if query.until is None else query.until),
    )
    rows = [
        _row(key, tried or runs, lacking if tried else runs_lacking, *sums)
        for key, tried, lacking, runs, runs_lacking, *sums in groups
        if key
    ]
    if query.by != "day":
        rows.sort(key=lambda row: -row.cost_usd)
    return UsageTable(
        rows, _row("total", *(sum(group[column] for group in groups) for column in range(3, 9)))
    )


async def lanes(database: Database) -> list[str]:
    return [lane for (lane,) in await database.rows("SELECT DISTINCT lane FROM history WHERE lane != ''")]


async def landed_shares(database: Database) -> dict[str, float]:
    return dict(
        await database.rows(
            "SELECT lane, avg(landed) FROM history INDEXED BY history_by_lane WHERE solved GROUP BY 1"
        )
    )


def _row(
    key: str, runs: int, lacking: int, solved: int, landed: int, reported: float, priced: float
) -> UsageRow:
    cost = reported + priced
    # With no cost known at all, a goal must not look free.
    each = cost / solved if solved and (cost or not lacking) else None
    return UsageRow(key, runs, solved, landed, cost, each, reported, priced, lacking)


def _archive(database: Database) -> Path:
    return database.path.with_name("history.jsonl")
