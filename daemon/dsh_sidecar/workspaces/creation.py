"""Makes a workspace, sets its files to a commit, and removes it."""

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import anyio
from anyio import to_thread
from msgspec.structs import replace

from dsh_sidecar.git.command import Git, GitError, lines, printable, together
from dsh_sidecar.git.config import quoted
from dsh_sidecar.git.repository import Repository, find_repository, has_program, missing_tool
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain, tail_bytes
from dsh_sidecar.workspaces import cloning, hooks, ignored, installs
from dsh_sidecar.workspaces.environment import repointer
from dsh_sidecar.workspaces.records import REFERENCE_BRANCH, FixedBase, Workspace

# baro needs a branch to start from.
_DETACHED_BRANCH = "dsh-sidecar-base"
_BARO_TREES = re.compile(r"(.*/baro-worktrees[^/]*)/.+")
_FORCE_CHECKOUT = ("checkout", "-q", "--force", "--detach", "--no-recurse-submodules")
_SYSTEM = {"PATH": os.defpath}


async def create(
    repository: Repository,
    path: str,
    base: FixedBase,
    env: Mapping[str, str],
    *,
    commit: str | None = None,
    pushes: bool = False,
    copy_ignored_mb: float,
) -> Workspace:
    """Whatever is at `path` is removed first, and nothing is left there if this fails.

    baro names its audit log after the last name of its folder, so that of `path` should be unique.
    """
    repository.git(env)
    await remove(path)
    path = os.path.realpath(path)
    moves = dict.fromkeys(_checkouts(repository), path)
    workspace = Workspace(repository, path, commit or base.start, base.branch or _DETACHED_BRANCH, moves)
    try:
        await _fill(workspace, base, env, pushes, copy_ignored_mb * 1e6)
    except BaseException as error:
        with anyio.CancelScope(shield=True):
            await remove(path)
        if isinstance(error, OSError | ProgramError):
            raise _failed("made", path, error) from error
        raise
    return workspace


async def check_out(workspace: Workspace, commit: str, env: Mapping[str, str]) -> None:
    """Makes the files exactly those of `commit`, and keeps the ignored ones. Uncommitted work is lost."""
    git = Git(workspace.path, env)
    for lock in Path(workspace.path, ".git").glob("*.lock"):
        lock.unlink()
    changed = await git.fields("diff-index", "-z", "--name-only", commit, "--", "*.py")
    await git.run(*_FORCE_CHECKOUT, commit, "--")
    await git.run("clean", "-q", "-ffd")
    await _fill_submodules(replace(workspace, left_out=[], submodules=[]), env)
    await to_thread.run_sync(_forget_other_trees, workspace, changed)
    os.makedirs(workspace.cwd, exist_ok=True)


async def bring_home(workspace: Workspace, commits: list[str], env: Mapping[str, str]) -> None:
    """Copies what the commits need into the user's repository. The caller must then give them refs."""
    common_dir, git_dir = workspace.repository.common_dir, f"{workspace.path}/.git"
    home = workspace.repository.git(env).using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(f"{git_dir}/objects"))
    # Unlike a fetch, this reads no other ref, so it works whatever the user has pruned meanwhile.
    wanted = lines([*commits, f"^{workspace.commit}"])
    await home.run(
        "pack-objects", "-q", "--revs", "--non-empty", f"{common_dir}/objects/pack/pack", stdin=wanted
    )
    if os.path.isdir(f"{git_dir}/lfs/objects"):
        await to_thread.run_sync(
            _copy_new_files, Path(git_dir, "lfs/objects"), Path(common_dir, "lfs/objects")
        )


async def remove(path: str) -> None:
    """Removes a workspace, or what a crash left of one, and baro's work trees of it under `$TMPDIR`."""
    if not os.path.lexists(path):
        return
    trees = [tree for tree in linked_trees(path) if _BARO_TREES.fullmatch(tree)]
    removal = ["rm", "-rf", "--one-file-system", "--", *trees, path]
    try:
        if (await run_program(removal, cwd="/", env=_SYSTEM, ok=(0, 1))).code:
            # Go, for one, makes its folders read-only.
            await run_program(["chmod", "-R", "u+rwX", "--", *trees, path], cwd="/", env=_SYSTEM, ok=(0, 1))
            await run_program(removal, cwd="/", env=_SYSTEM)
    except ProgramError as error:
        raise _failed("removed", path, error) from error
    for tree in trees:
        with contextlib.suppress(OSError):
            while _BARO_TREES.fullmatch(tree := os.path.dirname(tree)):
                os.rmdir(tree)


def linked_trees(path: str) -> dict[str, str]:
    """The work trees that were added to a workspace and are still its own, each with its git folder."""
    trees = {}
    for note in Path(path, ".git/worktrees").glob("*/gitdir"):
        with contextlib.suppress(OSError):
            link = note.parent / os.fsdecode(note.read_bytes().strip())
            back = link.parent / os.fsdecode(link.read_bytes().strip()).removeprefix("gitdir: ")
            if back.samefile(note.parent):
                trees[os.path.normpath(link.parent)] = str(note.parent)
    return trees


def _checkouts(repository: Repository) -> list[str]:
    """The paths by which something may lead to the user's files. The folder of a bare layout has none."""
    main = repository.main if os.path.exists(f"{repository.main}/.git/index") else None
    return [path for path in (repository.top, repository.spelling, main) if path]


async def _fill(
    workspace: Workspace, base: FixedBase, env: Mapping[str, str], pushes: bool, limit: float
) -> None:
    repository, path = workspace.repository, workspace.path
    git, staging = Git(path, env), f"{path}/.git/dsh-sidecar/ignored"
    venvs = await to_thread.run_sync(_plan_pythons, workspace, env)
    repoint = repointer(workspace.moves)
    branches = {workspace.branch: workspace.commit} | (
        {REFERENCE_BRANCH: base.reference} if base.reference else {}
    )
    config = await cloning.clone(repository, path, branches, env, repoint, pushes=pushes)

    async def tracked_files() -> None:
        await _check_out_first(repository, git)
        await _fill_submodules(workspace, env)

    async def ignored_files() -> bool:
        checkout = repository.git(env)
        if checkout.cwd != repository.top:
            return False
        entries, too_large = await ignored.choose(checkout, limit, path)
        dropped = await _copy(workspace, repository.top, entries, staging) if entries else []
        workspace.left_out += sorted(map(printable, too_large + dropped))
        return bool(entries)

    if (await together(tracked_files, ignored_files))[1]:
        await to_thread.run_sync(ignored.move_in, staging, path)
        await _keep_ignored(git)
    for venv in venvs:
        parent, name = os.path.split(venv)
        entry = await to_thread.run_sync(ignored.measure, parent, name, float("inf"))
        await _copy(workspace, parent, [entry], os.path.dirname(workspace.moves[venv]))
    await to_thread.run_sync(hooks.install, workspace, config, repoint)
    os.makedirs(workspace.cwd, exist_ok=True)


def _plan_pythons(workspace: Workspace, env: Mapping[str, str]) -> list[str]:
    """Returns the virtualenvs outside the checkout that import from it, and so must be copied too."""
    repoint, venvs = repointer(workspace.moves), []
    for prefix, paths in installs.outside_pythons(env, list(workspace.moves)).items():
        if os.path.exists(f"{prefix}/pyvenv.cfg"):
            venvs.append(prefix)
            workspace.moves[prefix] = f"{workspace.path}/.git/venvs/{len(venvs)}/{os.path.basename(prefix)}"
        else:
            workspace.python_path += map(repoint, paths)
    return venvs


async def _copy(workspace: Workspace, top: str, entries: list[ignored.Entry], staging: str) -> list[str]:
    await ignored.copy(top, entries, staging)
    return await to_thread.run_sync(ignored.detach, top, entries, staging, repointer(workspace.moves))


async def _check_out_first(repository: Repository, git: Git) -> None:
    # One core is left for copying the ignored files.
    workers = max(1, len(os.sched_getaffinity(0)) - 1)
    read_tree = (
        "-c",
        f"checkout.workers={workers}",
        "read-tree",
        "--reset",
        "--no-recurse-submodules",
        "HEAD",
    )
    try:
        await git.run(*read_tree, "-u")
    except GitError as error:
        if "git-lfs" in error.words and not has_program("git-lfs", git.env):
            raise missing_tool(repository.top, "git-lfs") from error
        raise
    # Where git-lfs was never set up, git writes pointer files without a word.
    if not has_program("git-lfs", git.env):
        grep = ("grep", "-q", "--cached", "-E", r"^[^#]*\sfilter=lfs", "--", ":(glob)**/.gitattributes")
        if (await git.run(*grep, ok=(0, 1))).code == 0:
            raise missing_tool(repository.top, "git-lfs")


async def _keep_ignored(git: Git) -> None:
    """The base may lack a rule that the checkout has. What was copied must still never be committed."""
    exposed = await git.fields(
        "ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    )
    patterns = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in exposed)
    with open(f"{git.cwd}/.git/info/exclude", "ab") as file:
        file.write(os.fsencode(lines(patterns)))


async def _fill_submodules(workspace: Workspace, env: Mapping[str, str]) -> None:
    """Each submodule that the user has checked out becomes a workspace of its own."""
    if not os.path.exists(f"{workspace.path}/.gitmodules"):
        return
    entries = await Git(workspace.path, env).fields("ls-tree", "-r", "-d", "-z", "HEAD")
    for summary, _, name in (entry.partition("\t") for entry in entries if entry.startswith("160000")):
        wanted, path = summary.split()[2], f"{workspace.path}/{name}"
        sources = [f"{top}/{name}" for top in _checkouts(workspace.repository)]
        if not os.path.isdir(path):
            continue  # It is outside a sparse checkout.
        if not (found := next((source for source in sources if os.path.exists(f"{source}/.git")), None)):
            workspace.left_out.append(printable(name))
            continue
        source, git = await find_repository(found, env), Git(path, env)
        head = await source.git(env).text("rev-parse", "HEAD")
        if not os.path.exists(f"{path}/.git"):
            repoint = repointer(workspace.moves)
            await cloning.clone(source, path, {_DETACHED_BRANCH: head}, env, repoint, pushes=False)
        if (await git.run("cat-file", "-e", wanted, ok=(0, 1))).code:
            await git.run("fetch", "-q", "origin", wanted)
        await git.run(*_FORCE_CHECKOUT, wanted, "--")
        inner = Workspace(source, path, head, _DETACHED_BRANCH, workspace.moves)
        await _fill_submodules(inner, env)
        workspace.submodules.append(inner)
        workspace.left_out += [f"{printable(name)}/{path}" for path in inner.left_out]


def _forget_other_trees(workspace: Workspace, changed: list[str]) -> None:
    # Python trusts its cache of a file that has the same size and was written in the same second.
    for folder in {os.path.dirname(path) for path in changed}:
        shutil.rmtree(Path(workspace.path, folder, "__pycache__"), ignore_errors=True)
    # An install in a story's work tree, as `uv run` makes, aims the shared virtualenv at that tree.
    name = re.escape(os.path.basename(workspace.path))
    story = re.compile(rf"""/[^\s'"!]*/baro-worktrees[^/]*/[^/]+/[^/\s'"]+(/{name}(?![\w.-]))?""")
    notes = [f"{glob.escape(workspace.path)}/{'*/' * depth}.venv" for depth in range(4)]
    for venv in {*(venv for pattern in notes for venv in glob.glob(pattern)), *workspace.moves.values()}:
        if os.path.exists(f"{venv}/pyvenv.cfg"):
            installs.repoint_editables(venv, lambda text: story.sub(lambda _: workspace.path, text))


def _copy_new_files(source: Path, folder: Path) -> None:
    for file in source.rglob("*"):
        if file.is_file() and not (copy := folder / file.relative_to(source)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copyfile(file, f"{copy}.part"), copy)


def _failed(action: str, path: str, error: Exception) -> SidecarError:
    words = tail_bytes(plain(printable(str(error))), 1000)
    advice = "Free some disk space" if "No space left" in words else "Correct that"
    return SidecarError(
        "WORKSPACE_FAILED", f"The workspace {path} could not be {action}: {words}\n{advice}, and try again."
    )
