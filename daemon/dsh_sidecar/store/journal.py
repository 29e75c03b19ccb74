"""SAGE's journal: a file apart from the database, from which routes and learning can be rebuilt.

An event that changes learning is appended before its transaction commits, so the journal holds every
acknowledged outcome. It may also hold one that never committed; the next event with the same revision
then supersedes it. A full file becomes the previous one, and its successor opens with all learning so
far, so two files are enough.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import aiosqlite
import msgspec
from msgspec import Raw

from dsh_sidecar.protocol.journal import Event, EventType
from dsh_sidecar.store import learning
from dsh_sidecar.store.lines import append_lines, read_lines

_FULL_BYTES = 16 * 1024 * 1024
_EVENTS_PER_WRITE = 64


class StoredEvent(msgspec.Struct):
    type: EventType
    data: Raw


class Journal:
    """Every method may raise OSError."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.jsonl"
        self._previous = folder / "journal.previous.jsonl"
        self._size = 0
        self._full_at = _FULL_BYTES

    def append(self, events: Sequence[Event]) -> None:
        self._size = append_lines(self.path, events)

    async def rotate_if_full(self, tx: aiosqlite.Connection) -> None:
        """The transaction keeps learning still meanwhile."""
        if self._size < self._full_at:
            return
        successor = self.path.with_suffix(".new")
        successor.unlink(missing_ok=True)
        batch: list[Event] = []
        async for event in learning.everything(tx):
            batch.append(event)
            if len(batch) == _EVENTS_PER_WRITE:
                append_lines(successor, batch)
                batch.clear()
        size = append_lines(successor, batch, durable=True)
        self.path.rename(self._previous)
        successor.rename(self.path)
        self._size, self._full_at = size, size + _FULL_BYTES

    def read(self) -> Iterator[StoredEvent]:
        """Oldest first."""
        for path in (self._previous, self.path):
            yield from read_lines(path, msgspec.json.Decoder(StoredEvent))
