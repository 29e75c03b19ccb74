"""Fixes the commit that a run starts from, once, and pins it."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dsh_sidecar.git import trees
from dsh_sidecar.git.command import Git, lines, printable
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import one_line
from dsh_sidecar.workspaces.merged import unlanded_since
from dsh_sidecar.workspaces.records import EarlierWork, FixedBase, Work, run_refs
from dsh_sidecar.workspaces.targets import conflict, find_target

_CHECKED_OUT = ("head", "working")


async def check_base(repository: Repository, wanted: str, env: Mapping[str, str]) -> None:
    """Raises what `fix_base` would, and changes nothing."""
    if wanted not in _CHECKED_OUT:
        if not repository.is_present:
            raise _unknown(repository, wanted)
        await _resolve(repository, wanted, env)


async def fix_base(repository: Repository, run_id: str, wanted: str, env: Mapping[str, str]) -> FixedBase:
    """`wanted` is `head`, `working` or a revision."""
    git = repository.checkout(env)
    base = await (_head(git) if wanted in _CHECKED_OUT else _resolve(repository, wanted, env))
    if wanted == "working":
        async with trees.temporary_folder() as folder:
            commit = await commit_files(git, repository.git_dir, base.commit, f"{folder}/index")
        base = FixedBase(commit, base.branch, is_snapshot=commit != base.commit)
    return await _pinned(git, run_id, base)


async def base_after(repository: Repository, run_id: str, work: Work, env: Mapping[str, str]) -> FixedBase:
    """For a run that follows `work`, and has changes of its own."""
    base = FixedBase(work.commit, work.base.branch, work.base.is_snapshot, earlier=_including(work))
    return await _pinned(repository.git(env), run_id, base)


async def base_for_revision(
    repository: Repository, run_id: str, work: Work, env: Mapping[str, str]
) -> FixedBase:
    """For a run that takes the place of `work`, whose changes then count as its own."""
    base = replace(work.base, resume_from=work.commit, earlier=_including(work))
    return await _pinned(repository.git(env), run_id, base)


async def base_on_tip(
    repository: Repository, run_id: str, work: Work, env: Mapping[str, str], *, into: str | None = None
) -> FixedBase:
    """For a run that takes the place of `work` after a refused landing. It starts from where that would land.

    The work is merged in if that is clean, and is otherwise left as the `reference`.
    """
    git, is_snapshot = repository.git(env), work.base.is_snapshot
    target = await find_target(repository, work, into, env)
    tip = target.tip
    if is_snapshot:
        checkout = target.require_checkout()
        async with trees.temporary_folder() as folder:
            tip = await commit_files(Git(checkout.top, env), checkout.git_dir, tip, f"{folder}/index")
    since = await unlanded_since(git, work, target)
    keeps_history = not is_snapshot and await git.is_ancestor(since, tip)
    merged = await trees.merge(git, None if keeps_history else since, tip, work.commit)
    base = FixedBase(tip, target.branch, is_snapshot)
    if merged.tree is None:
        base.reference = work.commit
    else:
        parents = [tip, work.commit] if keeps_history else [tip]
        base.resume_from = await trees.users_commit(git, merged.tree, f"Merge run {work.run_id}", *parents)
    return await _pinned(git, run_id, base)


async def base_joining(
    repository: Repository, run_id: str, base: FixedBase, works: Sequence[Work], env: Mapping[str, str]
) -> FixedBase:
    """For a run that follows several: `base` with each of `works` merged in."""
    git, commit = repository.git(env), base.start
    for work in works:
        if await git.is_ancestor(commit, work.commit):
            commit = work.commit
        elif not await git.is_ancestor(work.commit, commit):
            since = _including(work)[0].since
            is_related = await git.is_ancestor(since, commit)
            tree, conflicts = await trees.merge(git, None if is_related else since, commit, work.commit)
            if tree is None:
                raise conflict(work, "the work that it must be joined with", conflicts)
            commit = await trees.users_commit(git, tree, f"Merge run {work.run_id}", commit, work.commit)
    earlier = {run.run_id: run for work in works for run in _including(work)}
    is_snapshot = base.is_snapshot or any(work.base.is_snapshot for work in works)
    return await _pinned(
        git, run_id, FixedBase(commit, base.branch, is_snapshot, earlier=[*earlier.values()])
    )


async def commit_files(git: Git, git_dir: str, head: str, index: str) -> str:
    """A commit on `head` of the files as they are, or `head` itself if they are the same."""
    tree = await trees.snapshot(git, git_dir, index)
    if tree == await git.text("rev-parse", f"{head}^{{tree}}"):
        return head
    return await git.own_commit(tree, "Uncommitted changes", head)


async def count_uncommitted(repository: Repository, env: Mapping[str, str]) -> int:
    """The changed and untracked files that `head` leaves out. An untracked folder counts as one."""
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal")
    return len(await repository.checkout(env).fields(*status))


async def forget(repository: Repository, run_id: str, env: Mapping[str, str]) -> None:
    """Lets `git gc` have the run's commits. Its branch, if it still has one, stays."""
    git = repository.git(env)
    if refs := await git.lines("for-each-ref", "--format=delete %(refname)", f"{run_refs(run_id)}/"):
        await git.run("update-ref", "--stdin", stdin=lines(refs))


def _including(work: Work) -> list[EarlierWork]:
    return [*work.base.earlier, EarlierWork(work.run_id, work.base.commit, work.commit)]


async def _pinned(git: Git, run_id: str, base: FixedBase) -> FixedBase:
    # The start descends from every other commit that the base names.
    commits = {"base": base.start, "reference": base.reference}
    await git.set_refs({f"{run_refs(run_id)}/{name}": commit for name, commit in commits.items() if commit})
    return base


async def _head(git: Git) -> FixedBase:
    commit, ref = (await git.lines("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"))[:2]
    return FixedBase(commit, _branch_of(ref))


async def _resolve(repository: Repository, revision: str, env: Mapping[str, str]) -> FixedBase:
    """A branch lands in itself, and a commit in the checked-out branch if it is part of that."""
    git = repository.checkout(env)
    if revision.startswith(("-", "^")) or "\0" in revision:
        raise _unknown(repository, revision)
    verify = ("rev-parse", "-q", "--verify")
    named = await git.text(*verify, revision, ok=(0, 1, 128))
    commit = named and await git.text(*verify, f"{named}^{{commit}}", ok=(0, 1))
    if not commit:
        raise _unknown(repository, revision)
    if branch := _branch_of(await git.text(*verify, "--symbolic-full-name", revision, ok=(0, 1))):
        return FixedBase(commit, branch)
    head = await _head(git)
    return FixedBase(commit, head.branch if await git.is_ancestor(commit, head.commit) else None)


def _branch_of(ref: str) -> str | None:
    is_branch = ref.startswith("refs/heads/") and printable(ref) == ref
    return ref.removeprefix("refs/heads/") if is_branch else None


def _unknown(repository: Repository, revision: str) -> SidecarError:
    return SidecarError(
        "BASE_INVALID",
        f"The base {one_line(revision, 200)!r} is not a commit in {repository.top}. "
        "Give `head`, `working`, or a branch, tag or commit that `git log` accepts there.",
    )
