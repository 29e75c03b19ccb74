"""The database: opening, migrating, one writer, and setting a damaged one aside."""

import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import anyio
import msgspec

from dsh_sidecar.protocol.errors import SidecarError

log = logging.getLogger(__name__)
T = TypeVar("T")

_MIGRATIONS = Path(__file__).with_name("migrations")
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Checking reads every page, so in a larger file damage is found when a query meets it.
_CHECK_UP_TO_BYTES = 16 * 1024 * 1024
_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -200;
    PRAGMA journal_size_limit = 4194304;
"""


class Database:
    """Reads have a connection of their own, so they see only what is committed and never wait for a write."""

    def __init__(self, path: Path, writer: aiosqlite.Connection, reader: aiosqlite.Connection) -> None:
        self.path = path
        self.found_damaged = anyio.Event()
        self._writer = writer
        self._reader = reader
        self._write_lock = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[aiosqlite.Connection]:
        """Commits the block or none of it. It is shielded: a cancellation would leave half of it pending."""
        async with self._write_lock:
            with anyio.CancelScope(shield=True), self._explained("write to"):
                await self._writer.execute("BEGIN IMMEDIATE")
                try:
                    yield self._writer
                    await self._writer.commit()
                except BaseException:
                    await self._writer.rollback()
                    raise

    async def rows(self, sql: str, params: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._explained("read"):
            return [tuple(row) for row in await self._reader.execute_fetchall(sql, params)]

    def decode(self, stored: bytes, kind: type[T]) -> T:
        """SQLite has no checksums, so damage inside a value shows only here."""
        try:
            return msgspec.json.decode(stored, type=kind)
        except ValueError as error:
            raise self.damaged(error) from error

    def damaged(self, cause: Exception | str) -> SidecarError:
        """Has the database set aside and rebuilt."""
        return self._unavailable("read", cause, is_damage=True)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # A bug of ours, not a fault of the disk.
        except sqlite3.DatabaseError as error:
            raise self._unavailable(action, error, is_damage=_is_damage(error)) from error

    def _unavailable(self, action: str, cause: Exception | str, *, is_damage: bool) -> SidecarError:
        advice = "Check that its disk has room and is writable, then try again."
        if is_damage:
            self.found_damaged.set()
            advice = "It is being set aside and rebuilt. Try again."
        return SidecarError("STORE_UNAVAILABLE", f"Cannot {action} {self.path}: {cause}. {advice}")


@asynccontextmanager
async def open_database(path: Path, *, known_damaged: bool = False) -> AsyncIterator[Database]:
    stack = AsyncExitStack()
    try:
        try:
            if path.exists() and (known_damaged or not _is_sound(path)):
                _set_aside(path)
            # SQLite gives its other files the mode of this one.
            path.touch(0o600)
            writer, reader = [
                await stack.enter_async_context(aiosqlite.connect(path, isolation_level=None))
                for _ in range(2)
            ]
            await writer.executescript(_SETTINGS)
            await _migrate(writer)
            await reader.executescript("PRAGMA query_only = ON; PRAGMA cache_size = -200;")
        except (sqlite3.DatabaseError, OSError) as error:
            raise SidecarError(
                "STORE_UNAVAILABLE",
                f"Cannot open {path}: {error}. Check that its disk has room and is writable.",
            ) from error
        yield Database(path, writer, reader)
    finally:
        with anyio.CancelScope(shield=True):
            await stack.aclose()


def _migrations() -> dict[int, Path]:
    return {int(file.name.partition("_")[0]): file for file in sorted(_MIGRATIONS.glob("*.sql"))}


async def _migrate(connection: aiosqlite.Connection) -> None:
    [(version,)] = await connection.execute_fetchall("PRAGMA user_version")
    for number, file in _migrations().items():
        if number > version:
            script = file.read_text(encoding="utf-8")
            await connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")


def _is_sound(path: Path) -> bool:
    """Looks without writing, so that a database from a newer version is refused untouched."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            [(version,)] = connection.execute("PRAGMA user_version")
            if version > max(_migrations()):
                raise SidecarError(
                    "STORE_TOO_NEW",
                    f"{path} was written by a newer dsh-sidecar (format {version}) and is left untouched. "
                    "Upgrade dsh-sidecar.",
                )
            connection.execute("PRAGMA cache_size = -128")
            connection.execute("SELECT count(*) FROM sqlite_master")
            is_small = path.stat().st_size <= _CHECK_UP_TO_BYTES
            return not is_small or connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        # A crash while the file was being made leaves a journal that only a writer can roll back.
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
            return True
        if _is_damage(error):
            return False
        raise


def _is_damage(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE_CODES


def _set_aside(path: Path) -> None:
    target = path.with_name(f"{path.name}.damaged-{time.time_ns() // 1_000_000}")
    # The main file goes last, so that a new database never meets the old one's log.
    for suffix in ("-wal", "-shm", ""):
        if os.path.exists(f"{path}{suffix}"):
            os.rename(f"{path}{suffix}", f"{target}{suffix}")
    log.error("database.set_aside", extra={"path": str(target)})
