"""The learners' tables: a revision, a checkpoint, and the outcomes since that checkpoint."""

import copy
from collections.abc import AsyncIterator
from typing import NamedTuple

import aiosqlite
import msgspec
from msgspec import Raw, field

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event, ModelUpdateEvent, OutcomeEvent
from dsh_sidecar.sage.evidence import Evidence, Lesson
from dsh_sidecar.sage.lane_history import LaneHistory, Trial
from dsh_sidecar.sage.snapshot import BetaSnapshot
from dsh_sidecar.sage.state import LearnerState
from dsh_sidecar.store.database import Database

OUTCOMES_PER_READ = 200
_CHECKPOINT = "SELECT revision, CAST(body AS BLOB) FROM sage_checkpoints WHERE learner = ?"


class Teaching(Message, omit_defaults=True):
    """What one outcome teaches. An orchestration's has a piece of evidence for each child.

    The `provisional` pieces are children's scores of themselves. One that `corrects` has one piece
    to take the place of each of those.

    An attempt's has its `trial`, and at most one piece. It `overturns` when it makes a failure of that
    trial. `hasNoCard` marks a lane that came with none, so that the plan's card is only a stand-in.
    """

    evidence: list[Evidence] = field(default_factory=list)
    provisional: list[Evidence] = field(default_factory=list)
    corrects: bool = False
    trial: Trial | None = None
    overturns: bool = False
    has_no_card: bool = False

    def add_to(self, history: LaneHistory) -> None:
        if self.trial:
            (history.overturn if self.overturns else history.add)(self.trial)
        elif not self.corrects:
            for evidence in self.evidence:
                history.add_report(evidence)


class Learned(NamedTuple):
    revision: int
    route_id: str
    teaching: Teaching


class Checkpoint(Message, omit_defaults=True):
    """`open_lessons` are those of provisional evidence, by route. `adopted` marks an import or a reset."""

    state: LearnerState | None = None
    open_lessons: dict[str, list[Lesson]] = field(default_factory=dict)
    imported: BetaSnapshot | None = None
    adopted: bool = False
    lanes: LaneHistory | None = None

    def lane_history(self) -> LaneHistory:
        """A copy, which may be added to."""
        return copy.deepcopy(self.lanes) or LaneHistory.of(self.state or LearnerState())


class _LanesOnly(Message):
    """The part of a checkpoint that an idle daemon holds. The rest may be many megabytes."""

    lanes: LaneHistory | None = None


async def check(database: Database) -> None:
    """Raises, for a rebuild, unless each learner is at the revision of its last outcome or its checkpoint."""
    if await database.rows(
        "SELECT 1 FROM (SELECT name, revision, 1 AS is_claim FROM sage_learners"
        " UNION ALL SELECT learner, revision, 0 FROM sage_checkpoints"
        " UNION ALL SELECT learner, revision, 0 FROM sage_outcomes) GROUP BY name"
        " HAVING min(typeof(name) = 'text' AND typeof(revision) = 'integer') = 0"
        " OR max(iif(is_claim, revision, 0)) != max(iif(is_claim, 0, revision))"
    ):
        raise database.damaged("the learners' revisions do not agree")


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
    rows = await database.rows(_CHECKPOINT, (learner,))
    return (rows[0][0], database.decode(rows[0][1], Checkpoint)) if rows else (0, Checkpoint())


async def outcomes_after(database: Database, learner: str, revision: int) -> list[Learned]:
    """The next `OUTCOMES_PER_READ`, or all that are left."""
    rows = await database.rows(
        "SELECT revision, CAST(event AS BLOB) FROM sage_outcomes"
        " WHERE learner = ? AND revision > ? ORDER BY revision LIMIT ?",
        (learner, revision, OUTCOMES_PER_READ),
    )
    events = [(at, database.decode(event, OutcomeEvent)) for at, event in rows]
    return [
        Learned(at, event.route_id, database.decode(bytes(event.entry), Teaching)) for at, event in events
    ]


async def lane_history(database: Database, learner: str) -> tuple[int, LaneHistory]:
    """With every outcome in it, and the revision of the last. No checkpoint may be saved meanwhile."""
    [(revision, body)] = await database.rows(_CHECKPOINT, (learner,)) or [(0, b"{}")]
    history = database.decode(body, _LanesOnly).lanes or database.decode(body, Checkpoint).lane_history()
    while outcomes := await outcomes_after(database, learner, revision):
        for outcome in outcomes:
            outcome.teaching.add_to(history)
        revision = outcomes[-1].revision
    return revision, history


async def everything(tx: aiosqlite.Connection) -> AsyncIterator[Event]:
    """All learning as this transaction sees it: the checkpoints, then the outcomes in order."""
    async with tx.execute(
        "SELECT learner, revision, CAST(body AS BLOB) FROM sage_checkpoints"
    ) as checkpoints:
        async for learner, revision, body in checkpoints:
            yield Event("sage/model-update", ModelUpdateEvent(learner, revision, checkpoint=Raw(body)))
    async with tx.execute(
        "SELECT CAST(event AS BLOB) FROM sage_outcomes ORDER BY learner, revision"
    ) as outcomes:
        async for (event,) in outcomes:
            yield Event("sage/outcome", Raw(event))


async def names(database: Database) -> list[str]:
    rows = await database.rows("SELECT CAST(name AS BLOB) FROM sage_learners ORDER BY name")
    return [name.decode(errors="replace") for (name,) in rows]
