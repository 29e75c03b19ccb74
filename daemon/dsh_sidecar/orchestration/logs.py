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

_KEPT_PLANS = 200
_PLAN_SECONDS = 24 * 3600
_decoder: "msgspec.json.Decoder[Record]" = msgspec.json.Decoder(Record)


class PrivateLog:
    def __init__(self, folder: Path, route_id: str) -> None:
        self.path = folder / f"{route_id}.jsonl"

    def append(self, records: Sequence[Record]) -> None:
        append_lines(self.path, records)

    def read(self) -> list[Record]:
        return list(read_lines(self.path, _decoder))

    def delete(self) -> None:
        try:
            self.path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("sage.delete_failed", extra={"path": str(self.path), "cause": error.strerror})


def logs_in(folder: Path) -> list[tuple[float, str]]:
    """When each was last written and its route's id, oldest first. Makes the folder if it is missing."""
    folder.mkdir(mode=0o700, exist_ok=True)
    return sorted((path.stat().st_mtime, path.stem) for path in folder.glob("*.jsonl"))


def seconds_left(written_at: float, lifetime: float) -> float:
    """Within the lifetime, however the clock has been set since."""
    return min(max(written_at + lifetime - time.time(), 0), lifetime)


class Plans:
    """The tasks of recent routes, until each is run, reported or a day old."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written = {route_id: at for at, route_id in logs_in(folder)}
        self._has_plans = anyio.Event()

    def keep(self, brief: Brief, first: Round) -> None:
        """Raises OSError. A plan that is kept already stays as it is."""
        if brief.route_id in self._written:
            return
        self._written[brief.route_id] = time.time()
        self._has_plans.set()
        if len(self._written) > _KEPT_PLANS:
            self.forget(next(iter(self._written)))
        PrivateLog(self._folder, brief.route_id).append([brief, first])

    def find(self, route_id: str) -> tuple[Brief, Round] | None:
        # Only a known id becomes a path.
        match PrivateLog(self._folder, route_id).read() if route_id in self._written else []:
            case [Brief() as brief, Round() as first]:
                return brief, first
        return None

    def kept_at_ms(self, route_id: str) -> int | None:
        return int(self._written[route_id] * 1000) if route_id in self._written else None

    def forget(self, route_id: str) -> None:
        if self._written.pop(route_id, None) is not None:
            PrivateLog(self._folder, route_id).delete()

    async def expire(self) -> None:
        while True:
            if not self._written:
                self._has_plans = anyio.Event()
                await self._has_plans.wait()
                continue
            oldest, at = next(iter(self._written.items()))
            await anyio.sleep(seconds_left(at, _PLAN_SECONDS))
            self.forget(oldest)
