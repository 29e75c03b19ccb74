"""A run's folder, which holds all the evidence: the database can be rebuilt from the folders.

Each program that a keeper runs has a folder of its own. That of the first attempt's baro is the run's.
"""

import contextlib
import logging
import os
import shutil
from typing import TypeVar

import msgspec

from dsh_sidecar.keeper import contract
from dsh_sidecar.paths import open_privately

log = logging.getLogger(__name__)
T = TypeVar("T")

# The daemon's files. The keeper's are named in its contract.
REQUEST = "request.json"
COURSE = "course.json"
RESULT = "result.json"
GOAL = "goal.txt"
NOTES = "notes.json"
CHECKPOINT = "checkpoint.json"

_ONLY_WHILE_LIVE = (contract.WAKE, contract.CONTROL, CHECKPOINT, COURSE)


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def child(self, name: str) -> "Folder":
        return Folder(self.file(name))

    def of_attempt(self, number: int) -> "Folder":
        return self if number == 1 else self.child(f"attempt-{number}")

    def holds_a_run(self) -> bool:
        """False once somebody has deleted or emptied it."""
        return os.path.exists(self.file(REQUEST))

    def create(self) -> None:
        if not os.path.isdir(parent := os.path.dirname(self.path)):
            Folder(parent).create()
        os.makedirs(self.path, 0o700, exist_ok=True)

    def write(self, name: str, data: bytes) -> None:
        """Replaces the file atomically."""
        draft = self.file(f"{name}.new")
        with open(draft, "wb", opener=open_privately) as file:
            file.write(data)
        os.replace(draft, self.file(name))

    def keep(self, name: str, record: object) -> bool:
        """Saves a record that the run can go on without, so a full disk is only logged."""
        try:
            self.write(name, msgspec.json.encode(record))
        except OSError as error:
            log.warning("run.file_not_saved", extra={"path": self.file(name), "cause": error.strerror})
            return False
        return True

    def load(self, name: str, kind: type[T]) -> T | None:
        """None if the file is missing, or was cut short by a power failure."""
        try:
            return msgspec.json.decode(self.read(name), type=kind)
        except ValueError:
            return None

    def read(self, name: str, offset: int = 0, size: int = -1) -> bytes:
        try:
            with open(self.file(name), "rb", buffering=0) as file:
                file.seek(offset)
                return file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def tail(self, name: str, size: int) -> str:
        return self.read(name, max(0, self.size(name) - size), size).decode(errors="replace")

    def size(self, name: str) -> int:
        try:
            return os.stat(self.file(name)).st_size
        except FileNotFoundError:
            return 0

    def tidy(self) -> None:
        """Removes what only a live run needs."""
        for path in self._files():
            if os.path.basename(path) in _ONLY_WHILE_LIVE or path.endswith(".new"):
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def total_size(self) -> int:
        with contextlib.suppress(OSError):
            return sum(map(os.path.getsize, self._files()))
        return 0

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _files(self) -> list[str]:
        return [f"{folder}/{name}" for folder, _, names in os.walk(self.path) for name in names]
