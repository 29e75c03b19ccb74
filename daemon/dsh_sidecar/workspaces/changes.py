"""What a run changed, always measured from its recorded base."""

import os
from collections.abc import Mapping

from dsh_sidecar.git.command import Git, printable, together
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.git.trees import comparing
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.review import ChangedFile, Diff
from dsh_sidecar.text import one_line
from dsh_sidecar.workspaces.records import Work

MAX_PATCH_BYTES = 4 << 20


async def changed_files(repository: Repository, work: Work, env: Mapping[str, str]) -> list[ChangedFile]:
    """Paths are from the top of the repository. A renamed file is listed under both of its names."""
    return await _files(repository.git(env), _span(work))


async def count_commits(repository: Repository, work: Work, env: Mapping[str, str]) -> int:
    return int(
        await repository.git(env).text("rev-list", "--count", f"{work.base.commit}..{work.commit}", "--")
    )


async def diff(
    repository: Repository, work: Work, env: Mapping[str, str], *, stat: bool = False, path: str | None = None
) -> Diff:
    """`path` is a file or a folder, from the top of the repository or in full."""
    git = repository.git(env)
    span = _span(work) + _pathspec(repository, path)
    patch: str | None = ""
    if stat:
        files = await _files(git, span)
    else:
        files, patch = await together(lambda: _files(git, span), lambda: _patch(git, span))
    return Diff(files, patch or "", patch is None, repository.main, work.base.commit, work.commit)


def _span(work: Work) -> list[str]:
    return ["--ignore-submodules=none", work.base.commit, work.commit, "--"]


async def _files(git: Git, span: list[str]) -> list[ChangedFile]:
    rows = (
        field.split("\t", 2)
        for field in await comparing(git).fields("diff-tree", "-r", "-z", "--numstat", *span)
    )
    return [ChangedFile(printable(path), _count(added), _count(removed)) for added, removed, path in rows]


def _count(lines: str) -> int:
    return 0 if lines == "-" else int(lines)


async def _patch(git: Git, span: list[str]) -> str | None:
    """None if it cannot be sent whole as text."""
    printed = await comparing(git).run(
        "diff-tree", "--patch", "--binary", "--find-renames", *span, limit=MAX_PATCH_BYTES
    )
    try:
        return None if printed.is_cut else printed.stdout.decode()
    except UnicodeDecodeError:
        return None


def _pathspec(repository: Repository, path: str | None) -> list[str]:
    if not path:
        return []
    relative = os.path.relpath(os.path.join(repository.top, path), repository.top)
    if relative.split("/")[0] == ".." or "\0" in path:
        raise SidecarError(
            "INVALID_PARAMS",
            f"{one_line(path, 200)!r} is outside {repository.top}. Give a path from its top.",
        )
    return [] if relative == "." else [f":(top,literal){relative}"]
