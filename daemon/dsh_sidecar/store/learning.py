"""The learners' tables: a revision, a checkpoint, and the outcomes since that checkpoint."""

from collections.abc import AsyncIterator

import aiosqlite
import msgspec
from msgspec import Raw, field

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event, ModelUpdateEvent, OutcomeEvent
from dsh_sidecar.sage.evidence import Evidence, Lesson
from dsh_sidecar.sage.snapshot import BetaSnapshot
from dsh_sidecar.sage.state import LearnerState
from dsh_sidecar.store.database import Database

_decode_outcome = msgspec.json.Decoder(OutcomeEvent).decode


class Entry(Message, omit_defaults=True):
    """One outcome. An orchestration's has a piece of evidence for each child.

    The `provisional` pieces are children's scores of themselves. An entry that `corrects` has one piece
    to take the place of each of those.
    """

    evidence: list[Evidence] = field(default_factory=list)
    provisional: list[Evidence] = field(default_factory=list)
    corrects: bool = False


class Checkpoint(Message, omit_defaults=True):
    """`open_lessons` are those of provisional evidence, by route. `adopted` marks an import or a reset."""

    state: LearnerState | None = None
    open_lessons: dict[str, list[Lesson]] = field(default_factory=dict)
    imported: BetaSnapshot | None = None
    adopted: bool = False


decode_entry = msgspec.json.Decoder(Entry).decode


async def revision_in(tx: aiosqlite.Connection, learner: str) -> int:
    rows = list(await tx.execute_fetchall("SELECT revision FROM sage_learners WHERE name = ?", (learner,)))
    return int(rows[0][0]) if rows else 0


async def raise_revision(tx: aiosqlite.Connection, learner: str, expected: int, revision: int) -> None:
    """Compare-and-set. A learner that has no row is at revision 0."""
    cursor = await tx.execute(
        "INSERT INTO sage_learners VALUES (?1, ?3)"
        " ON CONFLICT (name) DO UPDATE SET revision = ?3 WHERE revision = ?2",
        (learner, expected, revision),
    )
    if cursor.rowcount != 1:
        raise SidecarError(
            "SAGE_STALE_LEARNING_REVISION",
            f"The learner {learner!r} has learned more since revision {expected}. Nothing was changed; try again.",
        )


async def add_outcome(tx: aiosqlite.Connection, event: OutcomeEvent) -> None:
    row = (event.learner, event.revision, msgspec.json.encode(event))
    await tx.execute("INSERT INTO sage_outcomes VALUES (?, ?, ?)", row)


async def save_checkpoint(tx: aiosqlite.Connection, event: ModelUpdateEvent) -> None:
    """Also drops the outcomes that the checkpoint holds."""
    key = (event.learner, event.revision)
    await tx.execute("REPLACE INTO sage_checkpoints VALUES (?, ?, ?)", (*key, bytes(event.checkpoint)))
    await tx.execute("DELETE FROM sage_outcomes WHERE learner = ? AND revision <= ?", key)


async def checkpoint(database: Database, learner: str) -> tuple[int, Checkpoint]:
    rows = await database.rows("SELECT revision, body FROM sage_checkpoints WHERE learner = ?", (learner,))
    return (rows[0][0], msgspec.json.decode(rows[0][1], type=Checkpoint)) if rows else (0, Checkpoint())


async def outcomes_after(database: Database, learner: str, revision: int, limit: int) -> list[OutcomeEvent]:
    rows = await database.rows(
        "SELECT event FROM sage_outcomes WHERE learner = ? AND revision > ? ORDER BY revision LIMIT ?",
        (learner, revision, limit),
    )
    return [_decode_outcome(event) for (event,) in rows]


async def everything(tx: aiosqlite.Connection) -> AsyncIterator[Event]:
    """All learning as this transaction sees it: the checkpoints, then the outcomes in order."""
    async with tx.execute("SELECT learner, revision, body FROM sage_checkpoints") as checkpoints:
        async for learner, revision, body in checkpoints:
            yield Event("sage/model-update", ModelUpdateEvent(learner, revision, checkpoint=Raw(body)))
    async with tx.execute("SELECT event FROM sage_outcomes ORDER BY learner, revision") as outcomes:
        async for (event,) in outcomes:
            yield Event("sage/outcome", Raw(event))


async def names(database: Database) -> list[str]:
    return [name for (name,) in await database.rows("SELECT name FROM sage_learners ORDER BY name")]
