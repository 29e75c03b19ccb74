"""The folders of private logs. They are plain files, so that deleting one leaves nothing of it behind."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import anyio
import msgspec

from dsh_sidecar.orchestration.records import Brief, Record, Round
from dsh_sidecar.store.lines import append_lines, read_lines

log = logging.getLogger(__name__)

_KEPT_ROUTES = 200
_DAY_SECONDS = 24 * 3600
_decoder: "msgspec.json.Decoder[Record]" = msgspec.json.Decoder(Record)


class PrivateLogs:
    """One log for each route. `written_at` has when each was last written, the oldest log first."""

    def __init__(self, folder: Path, *, days: int) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = sorted((path.stat().st_mtime, path.stem) for path in folder.glob("*.jsonl"))
        self.written_at = {route_id: at for at, route_id in found}
        self.days = days
        self._folder = folder

    def append(self, route_id: str, records: Sequence[Record]) -> None:
        self.written_at[route_id] = time.time()
        append_lines(self._path(route_id), records)

    def read(self, route_id: str) -> list[Record]:
        # Only a known id becomes a path.
        return list(read_lines(self._path(route_id), _decoder)) if route_id in self.written_at else []

    def delete(self, route_id: str) -> None:
        try:
            if self.written_at.pop(route_id, None) is not None:
                self._path(route_id).unlink(missing_ok=True)
        except OSError as error:
            log.warning("sage.delete_failed", extra={"route": route_id, "cause": error.strerror})

    def seconds_left(self, route_id: str) -> float:
        """Within the lifetime, however the clock has been set since."""
        lifetime = self.days * _DAY_SECONDS
        return min(max(self.written_at.get(route_id, 0) + lifetime - time.time(), 0), lifetime)

    def _path(self, route_id: str) -> Path:
        return self._folder / f"{route_id}.jsonl"


class KeptRoutes(PrivateLogs):
    """The tasks of recent routes, until each is run, reported or a day old."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, days=1)
        self._has_routes = anyio.Event()

    def keep(self, brief: Brief, first: Round) -> None:
        """Raises OSError. A route that is kept already stays as it is."""
        if brief.route_id not in self.written_at:
            if len(self.written_at) >= _KEPT_ROUTES:
                self.delete(next(iter(self.written_at)))
            self._has_routes.set()
            self.append(brief.route_id, [brief, first])

    def find(self, route_id: str) -> tuple[Brief, Round] | None:
        match self.read(route_id):
            case [Brief() as brief, Round() as first]:
                return brief, first
        return None

    async def expire(self) -> None:
        while True:
            if oldest := next(iter(self.written_at), None):
                await anyio.sleep(self.seconds_left(oldest))
                self.delete(oldest)
            else:
                self._has_routes = anyio.Event()
                await self._has_routes.wait()
