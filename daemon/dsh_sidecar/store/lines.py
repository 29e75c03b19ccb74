"""Private files of JSON lines that only grow, and that a crash can at worst leave with one torn line."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dsh_sidecar.paths import open_privately

T = TypeVar("T")

_encode_lines = msgspec.json.Encoder().encode_lines


def append_lines(path: Path, items: Iterable[Any], *, durable: bool = False) -> int:
    """Returns the file's new size. `durable` waits for the disk, which only a power cut makes matter."""
    with open(path, "a+b", opener=open_privately) as file:
        size = file.tell()
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * is_torn + _encode_lines(items))
        file.flush()
        if durable:
            os.fsync(file.fileno())
        return file.tell()


def read_lines(path: Path, decoder: "msgspec.json.Decoder[T]") -> Iterator[T]:
    """Skips damaged lines. A missing file has none."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield decoder.decode(line)
