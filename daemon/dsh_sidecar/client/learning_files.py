"""Reads a file of learning: our export, dsh-sage-router's storage file, or a dsh session log."""

import io
import json
import tempfile
from collections.abc import Iterator
from typing import Any

import zstandard

from dsh_sidecar import paths
from dsh_sidecar.client.connection import connect
from dsh_sidecar.client.strict_json import parse_json
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER, SAGE_IMPORT, Imported
from dsh_sidecar.textfile import read_text

_EXPORT_FORMAT = "dsh-sidecar/sage"
_UPDATE = "sage/model-update"
_MAX_CHARACTERS = 256 * 1024 * 1024
_WHAT_IS_READ = (
    "Give a file from `dsh-sidecar sage export`, dsh-sage-router's storages/sage_router_learning.json, "
    "or a dsh session log with its sage/model-update events."
)


def import_learning(path: str, learner: str = DEFAULT_LEARNER, *, replace: bool = False) -> Imported:
    params = read_learning(path) | {"learner": learner, "replace": replace}
    # An export can be larger than a request may be. The daemon's /tmp need not be ours.
    with connect() as daemon, tempfile.NamedTemporaryFile("w", dir=paths.state_dir()) as copy:
        if "export" in params:
            copy.write(json.dumps(params.pop("export"), separators=(",", ":")))
            copy.flush()
            params["exportPath"] = copy.name
        return daemon.call_as_written(SAGE_IMPORT, params)


def read_learning(path: str) -> dict[str, Any]:
    """The params of `sage.import`. The file is only read."""
    name = "standard input" if path == "-" else path
    text = _decompressed(path) if path.endswith((".zst", ".zstd")) else read_text(path, _MAX_CHARACTERS)
    snapshots = []
    for document in _documents(text, name):
        match document:
            case {"format": marker} if marker == _EXPORT_FORMAT:
                return {"export": document}
            case {"tables": {"state": {"global": dict(snapshot)}}} | {
                "type": "sage/model-update",
                "data": {"state": dict(snapshot)},
            }:
                snapshots.append(snapshot)
    if not snapshots:
        raise SidecarError("SAGE_IMPORT_INVALID", f"{name} holds no learning. {_WHAT_IS_READ}")
    # Each snapshot holds all that the earlier ones do.
    return {"snapshot": snapshots[-1]}


def _documents(text: str, name: str) -> Iterator[object]:
    """The whole text, or else those of a log's lines that can matter. A log's last line may be torn."""
    try:
        yield parse_json(text)
        return
    except ValueError as error:
        fault = error
    if not (isinstance(fault, json.JSONDecodeError) and fault.msg == "Extra data"):
        raise SidecarError("SAGE_IMPORT_INVALID", f"{name} is not valid JSON: {fault}. {_WHAT_IS_READ}")
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        if _UPDATE in line:
            try:
                yield parse_json(line)
            except ValueError:
                if number < len(lines):
                    raise SidecarError(
                        "SAGE_IMPORT_INVALID",
                        f"Line {number} of {name} is not valid JSON. Repair or remove it.",
                    ) from None


def _decompressed(path: str) -> str:
    """dsh compresses its session logs, with a frame for each write."""
    try:
        with open(path, "rb") as file:
            frames = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            text = io.TextIOWrapper(frames, encoding="utf-8").read(_MAX_CHARACTERS + 1)
    except (OSError, UnicodeDecodeError, zstandard.ZstdError) as error:
        raise SidecarError(
            "FILE_INVALID", f"Cannot read {path}: {error}. Check the path and the file."
        ) from None
    if len(text) > _MAX_CHARACTERS:
        raise SidecarError("FILE_INVALID", f"{path} is over the limit of {_MAX_CHARACTERS:,} characters.")
    return text
