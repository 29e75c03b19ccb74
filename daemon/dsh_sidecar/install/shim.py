"""The dsh plugin as this installation carries it, and copies of it."""

import json
import shutil
from pathlib import Path

import msgspec

import dsh_sidecar
from dsh_sidecar.install.files import remove_folder
from dsh_sidecar.protocol.dsh import SidecarRecord

PLUGIN = "dsh-sidecar"
RECORD_FILE = "sidecar.json"


def shim_source() -> Path:
    package = Path(dsh_sidecar.__file__).parent
    in_wheel = package / "plugin_shim"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "plugin_shim"


def copy_shim(destination: Path, record: SidecarRecord) -> None:
    """Replaces `destination` with the files that `npm pack` would take, and the record."""
    source = shim_source()
    manifest = json.loads((source / "package.json").read_bytes())
    draft = destination.with_name(f".{destination.name}.draft")
    remove_folder(draft)
    draft.mkdir(parents=True)
    for pattern in manifest["files"]:
        for path in source.glob(pattern):
            copy = draft / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, copy)
    # pnpm keeps only the listed files when it installs this copy again.
    manifest["files"].append(RECORD_FILE)
    (draft / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    (draft / RECORD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    remove_folder(destination)
    draft.rename(destination)
