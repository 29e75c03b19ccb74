"""Saves one of baro's outputs: whole lines only, masked, within a cap, and through a full disk."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing `typing` would cost every keeper a megabyte.
if TYPE_CHECKING:
    from collections.abc import Callable

# Twice the largest diff that baro sends.
MAX_LINE_BYTES = 32 * 1024 * 1024
_RESERVE_BYTES = 8 * 1024 * 1024
_TAIL_BYTES = 16 * 1024


class Output:
    """Past the cap, only lines with one of `essential_marks` are saved, and at the end the last lines."""

    def __init__(
        self, fd: int, *, cap: int, essential_marks: list[bytes], mask: Callable[[bytes], bytes] | None
    ) -> None:
        self._fd = fd
        self._cap = cap
        self._essential_marks = essential_marks
        self._mask = mask
        self._partial = bytearray()
        self._is_overlong = False
        self._tail: list[bytes] = []
        self._tail_bytes = 0
        self._unwritten = bytearray()
        self.size = 0
        self.dropped_lines = 0
        self.on_lines: Callable[[bytes], None] = lambda block: None

    def take(self, data: bytes) -> None:
        if self._is_overlong:
            _, newline, data = data.partition(b"\n")
            self._is_overlong = not newline
        end = data.rfind(b"\n") + 1
        if end:
            block = b"".join((self._partial, memoryview(data)[:end]))
            self._partial.clear()
            self.on_lines(block)
            self._keep(self._mask(block) if self._mask else block)
        self._partial += data[end:]
        if len(self._partial) > MAX_LINE_BYTES:
            self._partial.clear()
            self._is_overlong = True
            self.dropped_lines += 1

    def end(self) -> None:
        if self._partial:
            self.take(b"\n")
        self.save_tail()

    def save_tail(self) -> None:
        self._save(b"".join(self._tail))
        self._tail, self._tail_bytes = [], 0

    def flush(self, *, durably: bool = False) -> bool:
        """False while the disk refuses. What it refused waits in memory for the next call."""
        try:
            while self._unwritten:
                del self._unwritten[: os.write(self._fd, self._unwritten)]
            if durably and self.size:
                os.fdatasync(self._fd)
        except OSError:
            return False
        return True

    def _has_room(self, reserve: int) -> bool:
        return self.size < self._cap + reserve and len(self._unwritten) < _RESERVE_BYTES + reserve

    def _keep(self, block: bytes) -> None:
        if self._has_room(0):
            if self._tail:
                self.save_tail()
            self._save(block)
            return
        for line in block.split(b"\n")[:-1]:
            self._tail.append(line + b"\n")
            self._tail_bytes += len(line) + 1
            is_essential = self._has_room(_RESERVE_BYTES) and any(
                mark in line for mark in self._essential_marks
            )
            while len(self._tail) > 1 and (is_essential or self._tail_bytes > _TAIL_BYTES):
                self._tail_bytes -= len(self._tail.pop(0))
                self.dropped_lines += 1
            if is_essential:
                self.save_tail()

    def _save(self, block: bytes) -> None:
        self._unwritten += block
        self.size += len(block)
