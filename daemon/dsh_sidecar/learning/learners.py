"""Durable learning.

Recording an outcome only appends it and raises the revision, which needs no numpy. The outcomes are folded
into the learner when it is next asked something, and now and then the result is saved as a checkpoint, so
that loading a learner never replays more than a few. Only the default learner's history of lanes is always
up to date in memory, since each attempt needs it.
"""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

import aiosqlite
import anyio
import msgspec
from anyio import to_thread
from msgspec import Raw

from dsh_sidecar import paths
from dsh_sidecar.learning.recovery import recover
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event, ModelUpdateEvent, OutcomeEvent
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.sage import Performance
from dsh_sidecar.sage.lane_history import LaneHistory
from dsh_sidecar.store import learning as table
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.journal import Journal
from dsh_sidecar.store.learning import Checkpoint, Teaching

if TYPE_CHECKING:
    from dsh_sidecar.learning.knowledge import Knowledge

log = logging.getLogger(__name__)

T = TypeVar("T")

PERSISTENCE_UNCERTAIN = "SAGE_PERSISTENCE_UNCERTAIN"
_OUTCOMES_PER_CHECKPOINT = 32
_LEARNERS_IN_MEMORY = 8


def cannot_write(error: OSError) -> SidecarError:
    return SidecarError(
        PERSISTENCE_UNCERTAIN,
        f"Cannot write to {error.filename or paths.state_dir()}: {error.strerror}. "
        "Check that its disk has room and is writable, then try again.",
    )


def load_knowledge(revision: int, checkpoint: Checkpoint) -> "Knowledge":
    """Call it in a thread: the first call imports numpy."""
    from dsh_sidecar.learning.knowledge import Knowledge

    return Knowledge(revision, checkpoint)


class Learning:
    def __init__(self, database: Database, journal: Journal) -> None:
        self.database = database
        self.journal = journal
        self.lanes = LaneHistory()
        self._lanes_revision = 0
        self._loaded: dict[str, Knowledge] = {}
        self._lock = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[aiosqlite.Connection]:
        """A transaction in which the journal may be appended to. Raises SAGE_PERSISTENCE_UNCERTAIN."""
        try:
            async with self.database.transaction() as tx:
                await self.journal.rotate_if_full(tx)
                yield tx
        except OSError as error:
            raise cannot_write(error) from error
        except SidecarError as error:
            if error.code == "STORE_UNAVAILABLE":
                raise SidecarError(PERSISTENCE_UNCERTAIN, error.message) from error
            raise

    async def record(
        self, tx: aiosqlite.Connection, learner: str, route_id: str, outcome: Performance, teaching: Teaching
    ) -> tuple[int, list[Event]]:
        """The new revision, and the events to journal before `tx` commits."""
        revision = await table.revision_in(tx, learner) + 1
        await table.raise_revision(tx, learner, revision - 1, revision)
        event = OutcomeEvent(route_id, learner, revision, outcome, Raw(msgspec.json.encode(teaching)))
        await table.add_outcome(tx, event)
        if learner == DEFAULT_LEARNER:
            # They differ when an earlier outcome's transaction was rolled back.
            if self._lanes_revision != revision - 1:
                await self.load_lanes()
            teaching.add_to(self.lanes)
            self._lanes_revision = revision
        update = ModelUpdateEvent(learner, revision, route_id)
        return revision, [Event("sage/outcome", event), Event("sage/model-update", update)]

    async def load_lanes(self) -> None:
        self._lanes_revision, self.lanes = await table.lane_history(self.database, DEFAULT_LEARNER)

    async def ask(self, learner: str, question: Callable[["Knowledge"], T]) -> T:
        """Runs `question` in a thread, on all that has been recorded. Nothing is folded meanwhile."""
        async with self._lock:
            return await to_thread.run_sync(question, await self._caught_up(learner))

    async def decide(self, learner: str, search: Callable[["Knowledge"], T]) -> T:
        """Like `ask`, but nobody waits for it. `search` may read only the learner's immutable estimates."""
        async with self._lock:
            knowledge = await self._caught_up(learner)
        return await to_thread.run_sync(search, knowledge)

    async def overwrite(self, learner: str, expected: int, revision: int, checkpoint: Checkpoint) -> None:
        """Puts `checkpoint` in the place of all learning, unless the learner has moved on from `expected`."""
        event = _checkpoint_event(learner, revision, checkpoint)
        async with self._lock, self.transaction() as tx:
            self._loaded.pop(learner, None)
            await table.raise_revision(tx, learner, expected, revision)
            await table.save_checkpoint(tx, event)
            self.journal.append([Event("sage/model-update", event)])
        if learner == DEFAULT_LEARNER:
            self._lanes_revision, self.lanes = revision, checkpoint.lane_history()

    async def _caught_up(self, learner: str) -> "Knowledge":
        if (knowledge := self._loaded.pop(learner, None)) is None:
            knowledge = await to_thread.run_sync(
                load_knowledge, *await table.checkpoint(self.database, learner)
            )
        self._loaded[learner] = knowledge
        if len(self._loaded) > _LEARNERS_IN_MEMORY:
            del self._loaded[next(iter(self._loaded))]
        has_more = True
        while has_more:
            outcomes = await table.outcomes_after(self.database, learner, knowledge.revision)
            has_more = len(outcomes) == table.OUTCOMES_PER_READ
            if outcomes:
                await to_thread.run_sync(knowledge.fold, outcomes)
            if knowledge.revision - knowledge.saved_revision >= _OUTCOMES_PER_CHECKPOINT:
                await self._save(learner, knowledge)
        return knowledge

    async def _save(self, learner: str, knowledge: "Knowledge") -> None:
        event = _checkpoint_event(learner, knowledge.revision, await to_thread.run_sync(knowledge.checkpoint))
        try:
            async with self.database.transaction() as tx:
                await table.save_checkpoint(tx, event)
        except SidecarError as error:
            # The outcomes are still there, so this costs only time.
            log.warning("sage.checkpoint_failed", extra={"cause": error.message})
        else:
            knowledge.saved_revision = event.revision


async def open_learning(database: Database) -> Learning:
    """Rebuilds from the journal what the database has lost."""
    folder = database.path.parent / "sage"
    folder.mkdir(mode=0o700, exist_ok=True)
    learning = Learning(database, Journal(folder))
    await table.check(database)
    await recover(database, learning.journal)
    await learning.load_lanes()
    return learning


def _checkpoint_event(learner: str, revision: int, checkpoint: Checkpoint) -> ModelUpdateEvent:
    return ModelUpdateEvent(learner, revision, checkpoint=Raw(msgspec.json.encode(checkpoint)))
