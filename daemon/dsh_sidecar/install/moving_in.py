"""Brings over what the dsh-sage-router plugin learned."""

import os
from pathlib import Path

from dsh_sidecar import paths
from dsh_sidecar.client import learning_files


def learning_to_import(dsh_home: Path) -> Path | None:
    source = dsh_home / "storages" / "sage_router_learning.json"
    return source if source.exists() and os.fsencode(source) not in _imported() else None


def import_learning(source: Path) -> None:
    """Only reads `source`."""
    learning_files.import_learning(str(source))
    # Noted apart from the learning, or the next setup would undo a `sage reset`.
    _ledger().write_bytes(b"\n".join([*_imported(), os.fsencode(source), b""]))


def _imported() -> list[bytes]:
    return _ledger().read_bytes().splitlines() if _ledger().exists() else []


def _ledger() -> Path:
    return Path(paths.state_dir(), "imported-by-setup")
