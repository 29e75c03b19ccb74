"""Tells whether work is already in its branch: landed by us, or merged, rebased or squashed by hand."""

import os
from collections.abc import Mapping, Sequence

from dsh_sidecar.git import trees
from dsh_sidecar.git.command import Git, lines
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.git.trees import Change
from dsh_sidecar.workspaces.records import FixedBase, Landed, Work
from dsh_sidecar.workspaces.targets import Target

# How many of the branch's commits after a base are searched for a squash.
_COMMITS_SEARCHED = 500
_FILES_HASHED = 1000
_ANSWERS_KEPT = 2000

# Each base, work and tip for which the answer was no. Commits never change, and every `status` asks again.
_not_merged: set[tuple[str, str, str]] = set()

# Each commit's changes, oldest first.
_History = list[list[Change]]


async def merged_runs(repository: Repository, works: Sequence[Work], env: Mapping[str, str]) -> set[str]:
    """The ids of the runs whose work is in the branch that they started from.

    It takes one git call while no branch moves. After a move it takes one more, and two for each base.
    """
    git = repository.git(env)
    refs = {f"refs/heads/{work.base.branch}" for work in works if work.base.branch}
    listing = await git.lines("for-each-ref", "--format=%(objectname) %(refname)", *refs) if refs else []
    tips = {ref.removeprefix("refs/heads/"): tip for tip, ref in (line.split(" ") for line in listing)}
    # Without a branch of its own, work is where the user has put it.
    is_adrift = any(work.base.branch not in tips for work in works)
    head = await git.text("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1)) if is_adrift else ""
    asked = [(work, tips.get(work.base.branch or "", head)) for work in works]
    asked = [
        (work, tip)
        for work, tip in asked
        if work.base.is_snapshot or (work.base.commit, work.commit, tip) not in _not_merged
    ]
    changes = await _changes_of(git, [work for work, _ in asked])
    judge, merged = _Judge(git), set()
    for work, tip in asked:
        own = changes.get((work.base.commit, work.commit), [])
        is_applied = work.base.is_snapshot and await _is_in_files(git, own)
        if is_applied or (tip and await judge.is_in(work, own, tip)):
            merged.add(work.run_id)
        else:
            _not_merged.add((work.base.commit, work.commit, tip))
    if len(_not_merged) > _ANSWERS_KEPT:
        _not_merged.clear()
    return merged


async def is_in(git: Git, work: Work, tip: str) -> bool:
    return await _Judge(git).is_in(work, await trees.changes_between(git, work.base.commit, work.commit), tip)


async def stands(git: Git, landed: Landed | None, target: Target) -> bool:
    """Whether a recorded landing is in the target. The user may have reset the branch since."""
    if landed is None:
        return False
    if landed.how == "files":
        return landed.into == target.branch
    return await git.is_ancestor(landed.commit, target.tip)


async def unlanded_since(git: Git, work: Work, target: Target) -> str:
    """The commit after which the target lacks the work, and the earlier work that it is built on."""
    for earlier in reversed(work.base.earlier):
        if await stands(git, target.landings.get(earlier.run_id), target) or await is_in(
            git, Work(earlier.run_id, FixedBase(earlier.since), earlier.commit), target.tip
        ):
            return earlier.commit
    return work.base.earlier[0].since if work.base.earlier else work.base.commit


class _Judge:
    """Reads each stretch of history once, however many runs started there."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._stretches: dict[str, tuple[set[str], _History]] = {}

    async def is_in(self, work: Work, changes: list[Change], tip: str) -> bool:
        if tip == work.base.commit:
            return False
        commits, history = await self._stretch(f"{work.base.commit}..{tip}")
        if work.commit in commits:
            return True
        wanted = {change.path: change[2:] for change in changes}
        seen = {}
        for step in history:
            seen.update({change.path: change[2:] for change in step if change.path in wanted})
            if wanted and seen == wanted:
                return True
        if not wanted or len(seen) < len(wanted):
            return False
        # Every file was touched, but some hold other changes too.
        merged = await trees.merge(self._git, work.base.commit, tip, work.commit)
        return merged.tree == await self._git.text("rev-parse", f"{tip}^{{tree}}")

    async def _stretch(self, span: str) -> tuple[set[str], _History]:
        if span not in self._stretches:
            listing = [line.split() for line in await self._git.lines("rev-list", "--parents", span, "--")]
            first_parents = {commit: parents[0] for commit, *parents in listing if parents}
            steps: list[str] = []
            commit = span.partition("..")[2]
            while commit in first_parents:
                steps.append(f"{commit} {first_parents[commit]}")
                commit = first_parents[commit]
            history = await _diffs(self._git, steps[::-1][:_COMMITS_SEARCHED])
            self._stretches[span] = {row[0] for row in listing}, history
        return self._stretches[span]


async def _changes_of(git: Git, works: Sequence[Work]) -> dict[tuple[str, str], list[Change]]:
    pairs = list({(work.base.commit, work.commit) for work in works})
    return dict(zip(pairs, await _diffs(git, [f"{new} {old}" for old, new in pairs]), strict=True))


async def _diffs(git: Git, pairs: list[str]) -> _History:
    """The changes of each "NEW OLD" pair of commits."""
    if not pairs:
        return []
    diffs: _History = []
    fields = iter(
        await trees.comparing(git).fields("diff-tree", "--stdin", "--always", "-r", "-z", stdin=lines(pairs))
    )
    for field in fields:
        if field.startswith(":"):
            diffs[-1].append(trees.change_of(field, next(fields)))
        else:
            diffs.append([])
    return diffs


async def _is_in_files(git: Git, changes: list[Change]) -> bool:
    """Whether the user has applied the patch to their files."""
    kept = [change for change in changes if change.status != "D"]
    if not 0 < len(changes) <= _FILES_HASHED or any(
        os.path.isfile(f"{git.cwd}/{change.path}") == (change.status == "D") for change in changes
    ):
        return False
    blobs = await git.lines("hash-object", "--", *(change.path for change in kept))
    return blobs == [change.blob for change in kept]
