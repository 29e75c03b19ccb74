"""A run's folder, which holds all the evidence: the database can be rebuilt from the folders."""

import contextlib
import logging
import os
from typing import TypeVar

import msgspec
from msgspec import field

from dsh_sidecar.baro.outcome import StopCause
from dsh_sidecar.keeper import contract
from dsh_sidecar.paths import open_privately
from dsh_sidecar.protocol.base import Message
from dsh_sidecar.runs.git import Branches

log = logging.getLogger(__name__)
T = TypeVar("T")

# The daemon's files. The keeper's are named in its contract.
REQUEST = "request.json"
GOAL = "goal.txt"
NOTES = "notes.json"
CHECKPOINT = "checkpoint.json"
RESULT = "result.json"


class KeeperStatus(Message):
    """`stop_offset` is the length of the stream when the stop began."""

    started_at: int | None = None
    stop_cause: StopCause | None = None
    stop_offset: int | None = None
    ended_at: int | None = None
    exit_code: int | None = None
    active_ms: int | None = None
    dropped_lines: int = 0


class Notes(Message):
    """What the daemon did and saw. `answers` is by question number; None is a question left to baro."""

    before: Branches | None = None
    changed_files: int = 0
    answers: dict[int, str | None] = field(default_factory=dict)


class RunFolder:
    def __init__(self, runs_dir: str, run_id: str) -> None:
        self.path = f"{runs_dir}/{run_id}"

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def create(self) -> None:
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        os.mkdir(self.path, 0o700)

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file atomically."""
        draft = self.file(f"{name}.new")
        with open(draft, "wb", opener=open_privately) as file:
            file.write(data)
        os.replace(draft, self.file(name))

    def keep(self, name: str, record: object) -> None:
        """Saves a record that the run can go on without, so a full disk is only logged."""
        try:
            self.write(name, msgspec.json.encode(record))
        except OSError as error:
            log.warning("run.file_not_saved", extra={"path": self.file(name), "cause": error.strerror})

    def load(self, name: str, kind: type[T]) -> T | None:
        """None if the file is missing, or was cut short by a power failure."""
        try:
            with open(self.file(name), "rb") as file:
                return msgspec.json.decode(file.read(), type=kind)
        except (FileNotFoundError, ValueError):
            return None

    def read(self, name: str, offset: int, size: int) -> bytes:
        """A negative offset counts from the end."""
        try:
            with open(self.file(name), "rb", buffering=0) as file:
                file.seek(offset if offset >= 0 else max(0, self.size(name) + offset))
                return file.read(size)
        except FileNotFoundError:
            return b""

    def size(self, name: str) -> int:
        try:
            return os.stat(self.file(name)).st_size
        except FileNotFoundError:
            return 0

    def tidy(self) -> int:
        """Removes what only a live run needs. Returns the size of the rest."""
        with contextlib.suppress(OSError):
            for name in os.listdir(self.path):
                if name in (contract.WAKE, contract.CONTROL, CHECKPOINT) or name.endswith(".new"):
                    os.unlink(self.file(name))
            return sum(map(self.size, os.listdir(self.path)))
        return 0

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self.path):
                os.unlink(self.file(name))
            os.rmdir(self.path)
