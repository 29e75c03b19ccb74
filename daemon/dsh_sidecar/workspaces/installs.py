"""Installed dependencies hold full paths: in scripts' first lines, editable installs and package managers' notes."""

import glob
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

_FOLDERS_OF_SCRIPTS = {"bin", ".bin", "site-packages", "node_modules"}
_NOTES = {"pyvenv.cfg", "direct_url.json"}
_LARGEST_SCRIPT = 1 << 20


def may_hold_paths(folder_name: str, name: str) -> bool:
    return folder_name in _FOLDERS_OF_SCRIPTS or name in _NOTES or name.startswith(".env")


def repoint_file(path: str, repoint: Callable[[str], str]) -> None:
    """Rewrites a small text file. Anything else is left alone."""
    status = os.stat(path)
    if status.st_size > _LARGEST_SCRIPT or b"\0" in (data := Path(path).read_bytes()):
        return
    if (changed := os.fsencode(repoint(os.fsdecode(data)))) != data:
        # A new file, because a package manager may have linked this one to its cache.
        os.unlink(path)
        Path(path).write_bytes(changed)
        os.chmod(path, status.st_mode)


def outside_pythons(env: Mapping[str, str], folders: list[str]) -> dict[str, list[str]]:
    """Each Python in use that lives outside `folders` but imports from them, with the paths that it imports."""
    prefixes = [env.get("VIRTUAL_ENV"), env.get("UV_PROJECT_ENVIRONMENT"), f"{env.get('HOME')}/.local"]
    prefixes += [os.path.dirname(entry.rstrip("/")) for entry in env.get("PATH", "").split(os.pathsep)]
    outside = {
        prefix: None
        for prefix in (os.path.normpath(prefix) for prefix in prefixes if prefix)
        if os.path.isabs(prefix) and not any(Path(prefix).is_relative_to(f) for f in folders)
    }
    inside = re.compile(
        f"""(?:^|(?<=['"]))(?:{"|".join(map(re.escape, folders))})(?:/[^'"\n]*|$|(?=['"]))""", re.M
    )
    found = {prefix: _editable_paths(prefix, inside) for prefix in outside}
    return {prefix: paths for prefix, paths in found.items() if paths}


def repoint_editables(prefix: str, repoint: Callable[[str], str]) -> None:
    for file in _editable_files(prefix) + glob.glob(f"{glob.escape(prefix)}/bin/*"):
        if os.path.isfile(file) and not os.path.islink(file):
            repoint_file(file, repoint)


def _editable_files(prefix: str) -> list[str]:
    folders = glob.glob(f"{glob.escape(prefix)}/lib/python3*/*-packages")
    return [
        f"{folder}/{name}"
        for folder in folders
        if os.access(folder, os.R_OK)
        for name in os.listdir(folder)
        if name.endswith(".pth") or ("editable" in name and name.endswith(".py"))
    ]


def _editable_paths(prefix: str, inside: re.Pattern[str]) -> list[str]:
    paths = []
    for file in _editable_files(prefix):
        if os.access(file, os.R_OK):
            found = inside.findall(Path(file).read_text(errors="replace"))
            # A finder names each package, and a `.pth` file the folder that holds them.
            paths += found if file.endswith(".pth") else [os.path.dirname(path) for path in found]
    return list(dict.fromkeys(paths))
