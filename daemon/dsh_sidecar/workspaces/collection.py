"""Brings home all that an attempt made, so that its workspace can go. In a private clone all of it is the attempt's."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_sidecar.git import trees
from dsh_sidecar.git.command import Git, printable, together
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.workspaces.cloning import first_refs
from dsh_sidecar.workspaces.creation import bring_home, linked_trees
from dsh_sidecar.workspaces.records import Collected, Workspace, run_refs

_HEADS = "refs/heads/"


class _Ref(NamedTuple):
    name: str
    commit: str
    is_checked_out: bool


async def collect(workspace: Workspace, run_id: str, attempt: int, env: Mapping[str, str]) -> Collected:
    """Call it when nothing runs in the workspace. A later call gives the same answer."""
    try:
        home = workspace.repository.git(env)
    except SidecarError as error:
        raise SidecarError(
            error.code, f"{error.message} The run's work is kept in {workspace.path}."
        ) from None
    note = Path(workspace.path, ".git/dsh-sidecar/collected.json")
    if note.exists():
        return msgspec.json.decode(note.read_bytes(), type=Collected)
    if not note.parent.exists():
        raise SidecarError("WORKSPACE_FAILED", f"The workspace {workspace.path} was deleted. Retry the run.")
    prefix = f"{run_refs(run_id)}/{attempt}"
    await _collect_submodules(workspace, prefix, env)
    refs, made = await _made_in(workspace, prefix, env)
    final = _final(workspace, refs)
    commit = final.commit if final else workspace.commit
    extras = await _not_in(Git(workspace.path, env), made, [commit, workspace.commit])
    await bring_home(workspace, [commit, *extras.values()], env)
    await home.set_refs({f"{prefix}/work": commit} | extras)
    collected = Collected(commit, list(extras), _pushed(final, refs))
    # The work is home, and its outcome must not wait for room on this disk.
    with contextlib.suppress(OSError):
        note.with_suffix(".part").write_bytes(msgspec.json.encode(collected))
        note.with_suffix(".part").replace(note)
    return collected


async def _collect_submodules(workspace: Workspace, prefix: str, env: Mapping[str, str]) -> None:
    """The work may name a commit that was made in a submodule, and that only the user's own can keep."""
    for inner in workspace.submodules:
        if inner.repository.is_present and os.path.isdir(f"{inner.path}/.git"):
            await _collect_submodules(inner, prefix, env)
            made = (await _made_in(inner, prefix, env))[1]
            if new := await _not_in(Git(inner.path, env), made, [inner.commit, "--remotes"]):
                await bring_home(inner, list(new.values()), env)
                await inner.repository.git(env).set_refs(new)


async def _made_in(
    workspace: Workspace, prefix: str, env: Mapping[str, str]
) -> tuple[list[_Ref], dict[str, str]]:
    """The refs that changed, and every branch, stash and leftover under the name that it would have at home."""
    git = Git(workspace.path, env)
    try:
        refs, made = await together(lambda: _changed_refs(git), lambda: _leftovers(workspace, env))
    except OSError as error:
        raise SidecarError(
            "WORKSPACE_FAILED", f"Cannot work in {workspace.path}: {error.strerror}."
        ) from error
    made |= {
        f"branch/{ref.name.removeprefix(_HEADS)}": ref.commit for ref in refs if ref.name.startswith(_HEADS)
    }
    if any(ref.name == "refs/stash" for ref in refs):
        stashes = await git.lines("rev-list", "--walk-reflogs", "refs/stash", "--")
        made |= {f"stash/{number}": stash for number, stash in enumerate(stashes)}
    return refs, {f"{prefix}/{printable(name)}".replace("\\", ""): commit for name, commit in made.items()}


async def _changed_refs(git: Git) -> list[_Ref]:
    """It reads no commit: a ref that came with the clone may name one that the user has pruned since."""
    before = first_refs(git.cwd)
    listing = await git.lines("for-each-ref", "--format=%(objectname) %(refname) %(symref) %(worktreepath)")
    rows = (line.split(" ", 3) for line in listing)
    return [
        _Ref(ref, commit, bool(tree))
        for commit, ref, link, tree in rows
        if not link and before.get(ref) != commit
    ]


def _final(workspace: Workspace, refs: list[_Ref]) -> _Ref | None:
    """baro's goal branch. 0.91 leaves it checked out; a newer one may fast-forward the first branch to it."""
    first = next((ref for ref in refs if ref.name == _HEADS + workspace.branch), None)
    goals = [ref for ref in refs if ref.name.startswith(f"{_HEADS}baro/") and ref != first]

    def likelihood(ref: _Ref) -> tuple[bool, ...]:
        return (
            ref.is_checked_out,
            first is not None and ref.commit == first.commit,
            ref.commit != workspace.commit,
        )

    return max(goals, key=likelihood, default=first)


def _pushed(final: _Ref | None, refs: list[_Ref]) -> str | None:
    branch = final.name.removeprefix(_HEADS) if final else ""
    is_pushed = any(ref.name.startswith("refs/remotes/") and ref.name.endswith(f"/{branch}") for ref in refs)
    return branch if is_pushed and branch.startswith("baro/") else None


async def _leftovers(workspace: Workspace, env: Mapping[str, str]) -> dict[str, str]:
    """A commit for each work tree that has uncommitted changes or a detached HEAD."""
    found = {}
    for top, git_dir in {workspace.path: f"{workspace.path}/.git", **linked_trees(workspace.path)}.items():
        git, name = Git(top, env), os.path.basename(git_dir).removeprefix(".git") or "workspace"
        status = await git.fields(
            "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "-unormal"
        )
        head = status[0].removeprefix("# branch.oid ")
        if not status[-1].startswith("# branch."):
            async with trees.temporary_folder(git_dir) as folder:
                tree = await trees.snapshot(git, git_dir, f"{folder}/index")
            parents = [] if head == "(initial)" else [head]
            found[f"uncommitted/{name}"] = await git.own_commit(tree, "Uncommitted changes", *parents)
        elif "# branch.head (detached)" in status:
            found[f"detached/{name}"] = head
    return found


async def _not_in(git: Git, refs: dict[str, str], tips: list[str]) -> dict[str, str]:
    others = {commit for commit in refs.values() if commit not in tips}
    unmerged = set(await git.lines("rev-list", *others, "--not", *tips, "--")) if others else set()
    return {ref: commit for ref, commit in refs.items() if commit in unmerged}
