"""Snapshots and merges. Each works in an index of its own, so no work tree or index of the user's changes."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from typing import NamedTuple

import anyio
from anyio import to_thread

from dsh_sidecar.git.command import OWN_IDENTITY, Git, GitError, lines
from dsh_sidecar.git.config import has_identity, is_on, read_config

# Every baro run that pushes writes this anew, so any two of them would conflict there.
_BAROS_NOTE = "adr/runtime-amendments.md"


class Change(NamedTuple):
    """`status` is A, D, M or T. `blob` and `mode` are the file's afterwards, and zeros if it is gone."""

    status: str
    path: str
    blob: str
    mode: str


class Merge(NamedTuple):
    """`tree` is None if there are conflicts."""

    tree: str | None
    conflicts: list[str]


@contextlib.asynccontextmanager
async def temporary_folder(parent: str | None = None) -> AsyncIterator[str]:
    folder = tempfile.mkdtemp(prefix="dsh-sidecar-", dir=parent)
    try:
        yield folder
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(shutil.rmtree, folder)


async def snapshot(git: Git, git_dir: str, index: str) -> str:
    """The tree of the files as they are, less the ignored ones. It leaves their index at the path `index`."""
    # The copy keeps its date, by which git knows which entries it must read again.
    with contextlib.suppress(FileNotFoundError):
        await to_thread.run_sync(shutil.copy2, f"{git_dir}/index", index)
    git = git.using(GIT_INDEX_FILE=index)
    add = ("-c", "core.safecrlf=false", "add", "--all", "--sparse")
    try:
        await git.run(*add)
    except GitError:
        # Git cannot add a nested repository that has no commit.
        untracked = await git.fields("ls-files", "-z", "--others", "--exclude-standard")
        nested = [f":(exclude,literal){path}" for path in untracked if path.endswith("/")]
        await git.run(
            *add, "--pathspec-from-file=-", "--pathspec-file-nul", stdin=lines([".", *nested], "\0")
        )
    return await git.text("write-tree")


async def merge(git: Git, base: str | None, ours: str, theirs: str, *, scratch: str | None = None) -> Merge:
    """Merges two commits from `base`, or from where their histories part."""
    merged = await _merge(git, base, ours, theirs, scratch)
    if _BAROS_NOTE in merged.conflicts:
        return await _merge(git, base, ours, theirs, scratch, attributes=f"/{_BAROS_NOTE} merge=union\n")
    return merged


async def _merge(
    git: Git, base: str | None, ours: str, theirs: str, scratch: str | None, attributes: str = ""
) -> Merge:
    bases = [base] if base else await git.lines("merge-base", "--all", ours, theirs)
    git_dir = await git.text("rev-parse", "--absolute-git-dir")
    async with temporary_folder(scratch) as folder:
        # `merge-tree` would need git 2.40. This writes only the files that it merges, into an empty folder.
        files = f"{folder}/files"
        os.mkdir(files)
        apart = Git(files, git.env).using(
            GIT_DIR=git_dir, GIT_WORK_TREE=files, GIT_INDEX_FILE=f"{folder}/index"
        )
        apart = apart.using(GIT_LFS_SKIP_SMUDGE="1")
        whole = ["-c", "core.sparseCheckout=false", "-c", "submodule.recurse=false"]
        if attributes:
            with open(f"{folder}/attributes", "w") as file:
                file.write(attributes)
            whole += ["-c", f"core.attributesFile={file.name}"]
        await apart.run(*whole, "read-tree", ours)
        merged = await apart.run(*whole, "merge-recursive", *bases, "--", ours, theirs, ok=(0, 1))
        if merged.code == 0:
            return Merge(await apart.text(*whole, "write-tree"), [])
        entries = await apart.fields(*whole, "ls-files", "-z", "--unmerged")
        if not entries:
            raise GitError("merge-recursive", git.cwd, merged.text + merged.stderr)
        return Merge(None, sorted({entry.partition("\t")[2] for entry in entries}))


def comparing(git: Git) -> Git:
    """For `diff-tree`, which is twice as fast when it has no index to look up attributes in."""
    return git.using(GIT_INDEX_FILE="/nonexistent/index")


async def changes_between(git: Git, old: str, new: str) -> list[Change]:
    fields = await comparing(git).fields("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--")
    return [change_of(summary, path) for summary, path in zip(fields[::2], fields[1::2], strict=True)]


def change_of(summary: str, path: str) -> Change:
    """Reads one entry of git's raw diff format."""
    _, mode, _, blob, status = summary.split()
    return Change(status, path, blob, mode)


async def users_commit(git: Git, tree: str, message: str, *parents: str) -> str:
    """A commit for the user's history: in their name, and signed if theirs are."""
    config = await read_config(git)
    flags = [f"-p{parent}" for parent in parents] + (["-S"] if is_on(config, "commit.gpgsign") else [])
    author = git if has_identity(config, git.env) else git.using(**OWN_IDENTITY)
    return await author.text("commit-tree", *flags, tree, stdin=f"{message}\n")
