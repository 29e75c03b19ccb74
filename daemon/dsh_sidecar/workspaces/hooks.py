"""The hooks of a workspace.

Of the user's, it runs those that guard what is committed or pushed. Hooks on the message would reject
baro's own merges, and `post-*` hooks deploy, notify or write to the checkout. A hook is a file in the
hooks folder or, since git 2.54, is declared in the settings.
"""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from dsh_sidecar.git.config import Config, config_text, last, read_config
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.workspaces.installs import repoint_file
from dsh_sidecar.workspaces.records import Workspace

_GUARDS = ("pre-commit", "pre-merge-commit", "pre-push")
_ON_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg")
_EVENTS_KEY = re.compile(r"hook\..+\.event")

# Newer baro merges and verifies in a work tree of its own, and links the workspace's `.venv` and
# `node_modules` there. Those import the project from the workspace, so its files must follow the merges.
_FOLLOW = """#!/bin/sh
[ "$1" = committed ] || exit 0
while read -r old new ref; do
  case $ref in refs/heads/baro/*) ;; *) continue ;; esac
  [ -f .git ] && [ "$ref" = "$(git symbolic-ref -q HEAD)" ] || continue
  (unset $(git rev-parse --local-env-vars)
   git -C {path} -c core.hooksPath=/dev/null checkout -q --force --detach "$new" --)
done
exit 0
"""


async def has_commit_hooks(repository: Repository, env: Mapping[str, str]) -> bool:
    config = await read_config(repository.git(env))
    folder = _folder(repository, config)
    is_declared = any(map(any, _declared(config, _ON_COMMIT).values()))
    return is_declared or any(os.access(f"{folder}/{name}", os.X_OK) for name in _ON_COMMIT)


def guards_only(git_dir: Path, config: Config) -> Config:
    """The settings of a clone in which no other hook of the user's runs."""
    return {"core.hookspath": [f"{git_dir}/hooks"], **_declared(config, _GUARDS)}


def with_commit_hooks(workspace: Workspace) -> tuple[str, str]:
    """Git's flags for a commit through the user's hooks, those on its message included."""
    return "-c", f"include.path={_commit_hooks(workspace)}/config"


def install(workspace: Workspace, config: Config, repoint: Callable[[str], str]) -> None:
    """Call it when the files are in place, since the user's hooks may be among them."""
    source = _folder(workspace.repository, config)
    folder = repoint(source)
    is_in_git_dir = Path(source).is_relative_to(workspace.repository.common_dir)
    names = [name for name in {*_GUARDS, *_ON_COMMIT} if os.access(f"{source}/{name}", os.X_OK)]
    if names and (is_in_git_dir or not os.path.isdir(folder)):
        folder = f"{workspace.path}/.git/dsh-sidecar/copied-hooks" if is_in_git_dir else folder
        _copy(source, folder, repoint)
    for name in names:
        hook = shlex.quote(f"{folder}/{name}")
        script = f'#!/bin/sh\n[ -x {hook} ] || exit 0\nexec {hook} "$@"\n'
        if name in _GUARDS:
            _write(f"{workspace.path}/.git/hooks/{name}", script)
        if name in _ON_COMMIT:
            _write(f"{_commit_hooks(workspace)}/{name}", script)
    on_commit = {"core.hookspath": [_commit_hooks(workspace)], **_declared(config, _ON_COMMIT)}
    _write(f"{_commit_hooks(workspace)}/config", config_text(on_commit))
    _write(
        f"{workspace.path}/.git/hooks/reference-transaction", _FOLLOW.format(path=shlex.quote(workspace.path))
    )


def _commit_hooks(workspace: Workspace) -> str:
    return f"{workspace.path}/.git/dsh-sidecar/commit-hooks"


def _declared(config: Config, wanted: tuple[str, ...]) -> Config:
    """Settings that leave each declared hook only its wanted events. An empty event clears those before it."""
    return {
        key: ["", *(event for event in events if event in ("", *wanted))]
        for key, events in config.items()
        if _EVENTS_KEY.fullmatch(key)
    }


def _folder(repository: Repository, config: Config) -> str:
    chosen = os.path.expanduser(last(config, "core.hookspath"))
    return os.path.normpath(os.path.join(repository.top, chosen or f"{repository.common_dir}/hooks"))


def _copy(source: str, folder: str, repoint: Callable[[str], str]) -> None:
    shutil.copytree(source, folder, symlinks=True, ignore=shutil.ignore_patterns("*.sample"))
    for copy in list(Path(folder).rglob("*")):
        if copy.is_symlink():
            original = os.path.realpath(Path(source, copy.relative_to(folder)))
            copy.unlink()
            is_sibling = Path(original).is_relative_to(source)
            copy.symlink_to(
                Path(folder, os.path.relpath(original, source)) if is_sibling else repoint(original)
            )
        elif copy.is_file():
            repoint_file(str(copy), repoint)


def _write(path: str, script: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    Path(path).write_bytes(os.fsencode(script))
    os.chmod(path, 0o755)
