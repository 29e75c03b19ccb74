"""Copies the ignored files that tests need, so that none of the copies leads back to the user's own.

They are copied aside while git writes the tracked files, and are then renamed into place.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from anyio import to_thread

from dsh_sidecar.git import trees
from dsh_sidecar.git.command import Git, lines
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.textfile import read_text
from dsh_sidecar.workspaces.installs import may_hold_paths, repoint_file

_DEPENDENCY_FOLDERS = {"node_modules", ".venv", "venv", "vendor", ".yarn", ".bundle", "Pods", "deps"}
# baro would take the first two for its own, and Python's cache names the checkout's files.
_NEVER = {"baro.lock", "prd.json", "__pycache__"}
# The user works on meanwhile, and may have files that they cannot read.
_HARMLESS = re.compile(r"No such file or directory|Permission denied|Operation not (permitted|supported)")


@dataclass
class Entry:
    """An ignored file or folder. The lists hold the paths in it that need a look after copying."""

    path: str
    is_dependency: bool
    size: int = 0
    links: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    git_files: list[str] = field(default_factory=list)


async def choose(git: Git, limit: float, workspace: str) -> tuple[list[Entry], list[str]]:
    """What to copy from the checkout, and what is left out for its size."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--directory")
    paths = await git.fields(*listing, "--exclude-standard")
    if os.path.isfile(wanted := f"{git.cwd}/.worktreeinclude"):
        async with trees.temporary_folder() as folder:
            # Git would take a file in another encoding for one that names nothing.
            Path(folder, "patterns").write_text(read_text(wanted), encoding="utf-8")
            named = await git.fields(*listing, f"--exclude-from={folder}/patterns")
        paths, limit = _under(named, paths) + _under(paths, named), float("inf")
    return await to_thread.run_sync(_choose, git.cwd, paths, limit, workspace)


async def copy(top: str, entries: list[Entry], staging: str) -> None:
    """An entry that is a link to a place outside the checkout is copied as what it leads to."""
    os.makedirs(staging)
    followed = {entry.path for entry in entries if _leads_outside(top, entry.path)}
    for flags, paths in ([], {entry.path for entry in entries} - followed), (["-H"], followed):
        if not paths:
            continue
        argv = ["xargs", "-0", "cp", "-a", *flags, "--reflink=auto", "--parents", "-t", staging, "--"]
        env = {"PATH": os.defpath, "LC_ALL": "C"}
        try:
            await run_program(argv, cwd=top, env=env, stdin=os.fsencode(lines(sorted(paths), "\0")))
        except ProgramError as error:
            # The first line may have been cut.
            said = error.stderr.splitlines()
            if error.code != 123 or not all(map(_HARMLESS.search, said[1:] or said)):
                raise


def detach(top: str, entries: list[Entry], staging: str, repoint: Callable[[str], str]) -> list[str]:
    """Cuts every way from the copies back to the user's files. Returns the links that had to go."""
    dropped = []
    for entry in entries:
        for path in _present(staging, entry.git_files):
            os.unlink(f"{staging}/{path}")
        for path in _present(staging, entry.scripts):
            repoint_file(f"{staging}/{path}", repoint)
        for path in _present(staging, entry.links):
            if not _repoint_link(top, staging, path, entry, repoint):
                dropped.append(path)
    return dropped


def move_in(staging: str, folder: str) -> None:
    """What the commit itself has at a path stays."""
    for name in os.listdir(staging):
        source, place = f"{staging}/{name}", f"{folder}/{name}"
        if not os.path.lexists(place):
            os.rename(source, place)
        elif all(stat.S_ISDIR(os.lstat(path).st_mode) for path in (source, place)):
            move_in(source, place)


def measure(top: str, path: str, limit: float) -> Entry:
    """Stops counting once the size is past `limit`."""
    entry = Entry(path, _is_dependency(top, path))
    if os.path.islink(f"{top}/{path}") and not _leads_outside(top, path):
        entry.links.append(path)
    elif os.path.isfile(f"{top}/{path}"):
        entry.size = os.path.getsize(f"{top}/{path}")
        entry.scripts += [path] if may_hold_paths("", os.path.basename(path)) else []
    pending = [] if entry.links else [path]
    while pending and entry.size <= limit:
        folder = pending.pop()
        folder_name = os.path.basename(folder)
        try:
            with os.scandir(f"{top}/{folder}") as children:
                for child in children:
                    if child.is_symlink():
                        entry.links.append(f"{folder}/{child.name}")
                    elif child.is_dir():
                        pending.append(f"{folder}/{child.name}")
                    elif child.is_file():
                        entry.size += child.stat().st_size
                        if child.name == ".git":
                            entry.git_files.append(f"{folder}/.git")
                        elif may_hold_paths(folder_name, child.name):
                            entry.scripts.append(f"{folder}/{child.name}")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
    return entry


def _choose(top: str, listed: list[str], limit: float, workspace: str) -> tuple[list[Entry], list[str]]:
    paths = {path.rstrip("/") for path in listed}
    folders = paths.intersection(parent for path in paths for parent in _parents(path))
    # Git also lists a folder that is not ignored itself, if all that it holds is.
    paths -= {folder for folder in folders if not _is_dependency(top, folder)}
    outermost = [path for path in paths if not paths.intersection(_parents(path))]
    entries = [
        measure(top, path, limit)
        for path in outermost
        if os.path.basename(path) not in _NEVER and not f"{workspace}/".startswith(f"{top}/{path}/")
    ]
    chosen, left_out = [], []
    for entry in sorted(entries, key=_priority):
        if limit and entry.size <= limit:
            chosen.append(entry)
            limit -= entry.size
        else:
            left_out.append(entry.path)
    return chosen, left_out


def _priority(entry: Entry) -> tuple[bool, bool, int, str]:
    """Settings, then dependencies, then the rest from the smallest up."""
    return (
        not os.path.basename(entry.path).startswith(".env"),
        not entry.is_dependency,
        entry.size,
        entry.path,
    )


def _under(paths: list[str], others: list[str]) -> list[str]:
    """Those of `paths` that are one of `others`, or inside one."""
    known = {other.rstrip("/") for other in others}
    return [path for path in paths if known.intersection([path.rstrip("/"), *_parents(path.rstrip("/"))])]


def _parents(path: str) -> Iterable[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _present(staging: str, paths: list[str]) -> Iterable[str]:
    return (path for path in paths if os.path.lexists(f"{staging}/{path}"))


def _is_dependency(top: str, path: str) -> bool:
    return not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/")) or os.path.exists(f"{top}/{path}/pyvenv.cfg")


def _leads_outside(top: str, path: str) -> bool:
    full = f"{top}/{path}"
    if not os.path.islink(full) or not (os.path.isfile(full) or os.path.isdir(full)):
        return False
    real = Path(os.path.realpath(full))
    return not real.is_relative_to(top) and not Path(top).is_relative_to(real)


def _repoint_link(top: str, staging: str, path: str, entry: Entry, repoint: Callable[[str], str]) -> bool:
    """False if the link was dropped. Only dependencies and programs may stay outside, as interpreters do."""
    link = f"{staging}/{path}"
    target = os.readlink(link)
    reached = os.path.normpath(os.path.join(os.path.dirname(path), target))
    if not os.path.isabs(target) and reached.split("/")[0] != "..":
        return True
    os.unlink(link)
    written = os.path.normpath(os.path.join(top, reached))
    real = os.path.realpath(f"{top}/{path}")
    for place in (written, real):
        if (moved := repoint(place)) != place:
            os.symlink(moved, link)
            return True
    is_program = os.path.isfile(real) and os.access(real, os.X_OK)
    if is_kept := is_program or entry.is_dependency or not _DEPENDENCY_FOLDERS.isdisjoint(path.split("/")):
        os.symlink(target if os.path.isabs(target) else real, link)
    return is_kept
