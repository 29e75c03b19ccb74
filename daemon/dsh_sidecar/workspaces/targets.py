"""The branch that work lands in, and the work tree that has it checked out."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from dsh_sidecar.git.command import Git, printable
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import one_line
from dsh_sidecar.workspaces.records import Landed, Work, landing_ref

# What git keeps in a work tree's folder while each command is unfinished.
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
}
# These are refs, so a reftable has no file for them. Both commands leave their message when they stop.
_UNFINISHED_PICKS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_FILES_NAMED, _FILES_LISTED = 10, 1000


class Checkout(NamedTuple):
    top: str
    git_dir: str


class Target(NamedTuple):
    """`listed_path` is where git says that the branch is checked out.

    `landings` holds the recorded landings of the work and of what it is built on, by run.
    """

    branch: str
    tip: str
    listed_path: str
    checkout: Checkout | None
    landings: dict[str, Landed]

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def work_tree(self) -> str | None:
        return self.checkout.top if self.checkout else None

    def require_checkout(self) -> Checkout:
        if self.checkout is None:
            raise blocked(
                f"This run started from uncommitted changes, so it lands as changes to files, and no work tree has "
                f"{self.branch} checked out. Switch back to it, or name the branch that you are on with `--into`."
            )
        return self.checkout


def blocked(message: str) -> SidecarError:
    return SidecarError("LAND_BLOCKED", printable(message))


def in_the_way(top: str, paths: list[str]) -> SidecarError:
    return SidecarError(
        "LAND_BLOCKED",
        f"Landing would overwrite what you have in {top}: {_named(paths)}. Nothing was changed. "
        "Commit those files or move them aside, then land again.",
        files=[printable(path) for path in paths[:_FILES_LISTED]],
    )


def conflict(work: Work, other: str, paths: list[str]) -> SidecarError:
    return SidecarError(
        "LAND_CONFLICT",
        f"The work conflicts with {other} in {_named(paths)}. Nothing was changed. "
        f'To have it redone on top: dsh-sidecar revise {work.run_id} "Resolve the conflict"',
        files=[printable(path) for path in paths[:_FILES_LISTED]],
    )


def _named(paths: list[str]) -> str:
    more = f" and {len(paths) - _FILES_NAMED:,} more" if len(paths) > _FILES_NAMED else ""
    return ", ".join(one_line(printable(path), 200) for path in paths[:_FILES_NAMED]) + more


async def find_target(repository: Repository, work: Work, into: str | None, env: Mapping[str, str]) -> Target:
    branch = into or work.base.branch
    if branch is None:
        raise blocked(
            "This run started from a detached HEAD, or from a commit outside your branch. "
            "Name the branch to land in with `--into`."
        )
    git, ref = repository.git(env), f"refs/heads/{branch}"
    runs = {landing_ref(run): run for run in (work.run_id, *(run.run_id for run in work.base.earlier))}
    listing = "--format=%(refname)%00%(objectname)%00%(worktreepath)%00%(contents:subject)%00"
    fields = await git.fields("for-each-ref", listing, ref.replace("\0", " "), *runs)
    rows = {fields[at].lstrip("\n"): fields[at + 1 : at + 4] for at in range(0, len(fields), 4)}
    if ref not in rows:
        raise blocked(
            f"There is no branch {one_line(branch, 200)!r} in {repository.main}. "
            "Create it, or name another with `--into`."
        )
    tip, path, _ = rows[ref]
    landings = {
        run: msgspec.json.decode(rows[key][2], type=Landed) for key, run in runs.items() if key in rows
    }
    return Target(branch, tip, path, await _checkout_at(repository, path, env), landings)


async def _checkout_at(repository: Repository, path: str, env: Mapping[str, str]) -> Checkout | None:
    """Git may also list a bare repository or a `.git` that is kept apart."""
    if not path:
        return None
    is_first = path == repository.common_dir.removesuffix("/.git")
    if is_first and repository.git_dir == repository.common_dir:
        return Checkout(repository.top, repository.git_dir)
    if is_first and await Git(path, env).text("rev-parse", "--is-bare-repository") == "true":
        return None
    if not is_first and not os.path.exists(f"{path}/.git"):
        raise blocked(
            f"The branch is checked out in {path}, which is gone. Put that back, or run `git worktree prune`."
        )
    return Checkout(*await Git(path, env).lines("rev-parse", "--show-toplevel", "--absolute-git-dir"))


async def refuse_if_busy(repository: Repository, target: Target, env: Mapping[str, str]) -> None:
    if target.checkout:
        top, git_dir = target.checkout
        for name, command in _UNFINISHED.items():
            if os.path.exists(f"{git_dir}/{name}"):
                raise _unfinished(top, command)
        if os.path.exists(f"{git_dir}/MERGE_MSG"):
            for ref, command in _UNFINISHED_PICKS.items():
                if await Git(top, env).text("rev-parse", "-q", "--verify", ref, ok=(0, 1)):
                    raise _unfinished(top, command)
    # A rebase detaches HEAD, and will set its branch when it ends.
    common = glob.escape(repository.common_dir)
    for pattern in (f"{common}/rebase-*/head-name", f"{common}/worktrees/*/rebase-*/head-name"):
        if any(Path(file).read_bytes().strip() == target.ref.encode() for file in glob.glob(pattern)):
            raise _unfinished(target.branch, "rebase")


def _unfinished(place: str, command: str) -> SidecarError:
    return blocked(
        f"{place} is in the middle of a `git {command}`. Finish it, or run `git {command} --abort`, then land again."
    )
