"""Tells the user what of their checkout a run does not have."""

import os
from collections.abc import Mapping

from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.runs import RunWarning
from dsh_sidecar.text import counted, one_line
from dsh_sidecar.workspaces.bases import count_uncommitted

# About a thousand files.
_SMALL_INDEX_BYTES = 100_000


def is_quick_to_count(repository: Repository) -> bool:
    """Submitting must stay instant, so a large checkout is looked at only while the workspace is made."""
    index = f"{repository.git_dir}/index"
    return not os.path.exists(index) or os.path.getsize(index) <= _SMALL_INDEX_BYTES


async def uncommitted_changes(repository: Repository, env: Mapping[str, str]) -> list[RunWarning]:
    if not (count := await count_uncommitted(repository, env)):
        return []
    text = (
        f"The run starts from the last commit, which leaves out your {counted(count, 'uncommitted change')}."
    )
    return [RunWarning("dirty_tree", f"{text} The base `working` would include them.")]


def ignored_files(names: list[str]) -> list[RunWarning]:
    if not names:
        return []
    text = f"These ignored files were not copied to the workspace: {one_line(', '.join(names), 200)}."
    return [RunWarning("files_left_out", f"{text} If the tests need them, name them in .worktreeinclude.")]
