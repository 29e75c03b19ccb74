"""Generates `schemas/` from the wire types: `python -m dsh_sidecar.protocol.schemas`."""

import importlib
import json
import pkgutil
from pathlib import Path
from types import NoneType
from typing import Any

import msgspec

from dsh_sidecar import protocol
from dsh_sidecar.protocol.rpc import Fault, Method

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def all_methods() -> list[Method[Any, Any]]:
    modules = [
        importlib.import_module(f"{protocol.__name__}.{m.name}")
        for m in pkgutil.iter_modules(protocol.__path__)
    ]
    found = {value for module in modules for value in vars(module).values() if isinstance(value, Method)}
    return sorted(found, key=lambda method: method.name)


def schema_files() -> dict[str, str]:
    """One self-contained file a wire type, and `methods.json`, which names those of each method."""
    types: dict[str, Any] = {"Error": Fault}
    index: dict[str, dict[str, str]] = {}
    for method in all_methods():
        for part, kind in (("params", method.params), ("result", method.result)):
            if kind is not NoneType:
                if types.setdefault(kind.__name__, kind) is not kind:
                    raise TypeError(f"Two wire types are called {kind.__name__}. Rename one.")
                index.setdefault(method.name, {})[part] = f"{kind.__name__}.json"
    documents = {name: {"$schema": _DIALECT, **msgspec.json.schema(kind)} for name, kind in types.items()}
    return {
        f"{name}.json": json.dumps(document, indent=1, ensure_ascii=False) + "\n"
        for name, document in {**documents, "methods": index}.items()
    }


def main() -> None:
    folder, files = Path(__file__).parents[3] / "schemas", schema_files()
    for stale in folder.glob("*.json"):
        stale.unlink()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
