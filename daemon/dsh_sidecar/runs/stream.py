"""Folds a run's saved stream as it grows, from wherever the last daemon got to."""

import anyio
from msgspec import Struct, field

from dsh_sidecar import __version__
from dsh_sidecar.baro.fold import fold, fold_after_stop
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.clock import now_ms
from dsh_sidecar.keeper import contract
from dsh_sidecar.runs.folder import CHECKPOINT, Folder
from dsh_sidecar.runs.jobs import KeeperStatus

_BLOCK_BYTES = 96 * 1024
# Bounds what a new daemon must fold again.
_CHECKPOINT_BYTES = 8 * 1024 * 1024


class _Checkpoint(Struct):
    """Only a cache: another version folds from the start, by its own rules."""

    version: str
    offset: int = 0
    state: Folded = field(default_factory=Folded)


class StreamReader:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        saved = folder.load(CHECKPOINT, _Checkpoint)
        if not saved or saved.version != __version__ or saved.offset > folder.size(contract.STREAM):
            saved = _Checkpoint(__version__)
        self.state = saved.state
        self.offset = self._saved_offset = saved.offset
        self.status = folder.load(contract.STATUS, KeeperStatus) or KeeperStatus()

    async def catch_up(self) -> None:
        # The size is taken first: a stop is on record before any line that follows it.
        end = self._folder.size(contract.STREAM)
        self.status = self._folder.load(contract.STATUS, KeeperStatus) or self.status
        stop = self.status.stop_offset
        while self.offset < end:
            is_after_stop = stop is not None and self.offset >= stop
            block = self._whole_lines(end if stop is None or is_after_stop else min(end, stop))
            if not block:
                return
            (fold_after_stop if is_after_stop else fold)(self.state, block, now_ms())
            self.offset += len(block)
            if self.offset - self._saved_offset >= _CHECKPOINT_BYTES:
                self._folder.keep(CHECKPOINT, _Checkpoint(__version__, self.offset, self.state))
                self._saved_offset = self.offset
            if self.offset < end:
                await anyio.lowlevel.checkpoint()

    def _whole_lines(self, end: int) -> bytes:
        """One block of lines, or one longer line. Empty if the last line is still being written."""
        pieces: list[bytes] = []
        for position in range(self.offset, end, _BLOCK_BYTES):
            piece = self._folder.read(contract.STREAM, position, min(_BLOCK_BYTES, end - position))
            if cut := piece.rfind(b"\n") + 1:
                return b"".join([*pieces, piece[:cut]])
            pieces.append(piece)
        return b""
