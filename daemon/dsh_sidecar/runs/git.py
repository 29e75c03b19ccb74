"""What git knows of a run. baro's stream names neither its branch nor its commits."""

import contextlib
import os
import re
from collections.abc import Mapping

import anyio
from msgspec import field

from dsh_sidecar.baro.report import Work
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.runs import Leftovers

_TIMEOUT = 10
_BARO_PREFIXES = ("baro/", "baro-wt/", "baro-recovery/")
# A newer baro may not take our id, so a branch is another run's only if it has the id of one.
_RECOVERY = re.compile(r"baro-recovery/(?:(?P<run_id>[0-9a-f]{12})/)?")


class Branches(Message):
    tips: dict[str, str] = field(default_factory=dict)
    checked_out: str | None = None
    head: str | None = None


def work_tree_of(cwd: str) -> str:
    """The top of the work tree that holds `cwd`, or `cwd` itself outside one."""
    directory = start = os.path.realpath(cwd)
    while not os.path.exists(f"{directory}/.git"):
        if directory == "/":
            return start
        directory = os.path.dirname(directory)
    return directory


class Repository:
    """Where git fails or there is no repository, every answer is empty: baro may yet run `git init`."""

    def __init__(self, work_tree: str, env: Mapping[str, str]) -> None:
        self._work_tree = work_tree
        self._env = env

    async def branches(self) -> Branches:
        # Unlike for-each-ref, this also lists a detached HEAD.
        listing = await self._git(
            "branch", "--no-color", "--no-column", "--format=%(HEAD)%(objectname) %(refname)"
        )
        branches = Branches()
        for line in listing:
            tip, _, ref = line[1:].partition(" ")
            name = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
            if name:
                branches.tips[name] = tip
            if line.startswith("*"):
                branches.checked_out, branches.head = name, tip
        return branches

    async def changed_files(self) -> int:
        return sum(not line.endswith("baro.lock") for line in await self._git("status", "--porcelain"))

    async def work_since(self, before: Branches, *, run_id: str, mentions: str, has_merged: bool) -> Work:
        """`mentions` is baro's own output, which tells its branch from those of other work trees' runs."""
        after = await self.branches()
        moved = [name for name, tip in after.tips.items() if before.tips.get(name) != tip]
        candidates = [
            name
            for name in moved
            if name.startswith("baro/") and (has_merged or name == after.checked_out or name in mentions)
        ]
        # Without a merge, a move of the user's own branch was the user's doing.
        if has_merged and after.checked_out in moved:
            candidates.append(after.checked_out)
        recovery = [
            name for name in moved if (kept := _RECOVERY.match(name)) and kept["run_id"] in (None, run_id)
        ]
        work = Work(checked_out=after.checked_out, recovery_branches=recovery)
        if not candidates:
            return work
        work.branch = max(
            candidates,
            key=lambda name: (name.startswith("baro/"), name == after.checked_out, name in mentions),
        )
        tip = after.tips[work.branch]
        if (
            before.checked_out != work.branch
            and before.checked_out in moved
            and after.tips[before.checked_out] == tip
        ):
            work.fast_forwarded = before.checked_out
        base = before.tips.get(work.branch, before.head)
        work.commits = int(
            "".join(await self._git("rev-list", "--count", f"{base}..{tip}" if base else tip)) or 0
        )
        return work

    async def leftovers(self) -> Leftovers:
        listing = await self._git("worktree", "list", "--porcelain")
        paths = [line.removeprefix("worktree ") for line in listing if line.startswith("worktree ")]
        return Leftovers(
            repository=self._work_tree,
            worktrees=[path for path in paths if "/baro-worktrees/" in path or "/.baro/" in path],
            branches=[name for name in (await self.branches()).tips if name.startswith(_BARO_PREFIXES)],
        )

    async def _git(self, *args: str) -> list[str]:
        with anyio.move_on_after(_TIMEOUT), contextlib.suppress(ProgramError):
            output = await run_program(
                ["git", "--no-optional-locks", *args], cwd=self._work_tree, env=self._env
            )
            return output.text.split("\n")[:-1]
        return []
