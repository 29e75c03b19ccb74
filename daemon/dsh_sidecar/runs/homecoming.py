"""Brings a run's work from its workspaces into the user's repository, and clears the workspaces away."""

import logging
import os
from collections.abc import Mapping

from msgspec.structs import replace

from dsh_sidecar import paths
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.review import ChangedFile
from dsh_sidecar.runs.records import Changes, Trail
from dsh_sidecar.workspaces.changes import changed_files, count_commits
from dsh_sidecar.workspaces.collection import collect
from dsh_sidecar.workspaces.creation import remove
from dsh_sidecar.workspaces.records import Work, Workspace

log = logging.getLogger(__name__)

LANDING = "landing"
_STORY_MERGE = "baro: merge story "
_FILES_KEPT = 1000


def workspaces_dir() -> str:
    return f"{paths.state_dir()}/workspaces"


def workspace_path(run_id: str, use: int | str) -> str:
    """`use` is an attempt's number, or LANDING. What a killed daemon left is passed over: its `cp` may be at work."""
    path = f"{workspaces_dir()}/{run_id}-{use}"
    while os.path.lexists(path):
        path += "x"
    return path


async def bring_home(
    trail: Trail, workspace: Workspace, run_id: str, number: int, env: Mapping[str, str]
) -> tuple[Trail, str, list[ChangedFile]]:
    """The trail with the attempt's work, its last commit, and all its files. Earlier work stands if it made none."""
    assert trail.base
    collected = await collect(workspace, run_id, number, env)
    changes, files = trail.changes, list[ChangedFile]()
    if collected.commit != trail.base.start:
        changes, files = await measure(workspace.repository, Work(run_id, trail.base, collected.commit), env)
    extras = list(dict.fromkeys([*trail.extras, *collected.extras]))
    trail = replace(
        trail, changes=changes, extras=extras, pushed_branch=collected.pushed_branch, stranded=None
    )
    return trail, collected.commit, files


async def stories_merged(workspace: Workspace, commit: str, env: Mapping[str, str]) -> set[str]:
    """The ids of the stories that baro merged on the way to `commit`."""
    span = f"{workspace.commit}..{commit}"
    lines = await workspace.repository.git(env).lines("rev-list", "--merges", "--format=%s", span, "--")
    return {line.removeprefix(_STORY_MERGE) for line in lines if line.startswith(_STORY_MERGE)}


async def measure(
    repository: Repository, work: Work, env: Mapping[str, str]
) -> tuple[Changes, list[ChangedFile]]:
    files = await changed_files(repository, work, env)
    return Changes(
        work.commit, await count_commits(repository, work, env), files[:_FILES_KEPT], len(files)
    ), files


def runs_with_workspaces() -> set[str]:
    return {name.partition("-")[0] for name in _workspace_names()}


async def clear_workspaces(run_id: str, trail: Trail | None) -> None:
    """For a run with no attempt under way. A workspace that holds the only copy of its work stays."""
    kept = trail.stranded.path if trail and trail.stranded else None
    for name in _workspace_names():
        path = f"{workspaces_dir()}/{name}"
        if name.startswith(f"{run_id}-") and not f"{kept}/".startswith(f"{path}/"):
            try:
                await remove(path)
            except (SidecarError, OSError) as error:
                log.warning("workspace.not_removed", extra={"path": path, "cause": str(error)})


def _workspace_names() -> list[str]:
    return os.listdir(workspaces_dir()) if os.path.isdir(workspaces_dir()) else []
