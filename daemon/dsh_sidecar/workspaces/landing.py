"""Brings a run's work into a branch. All is worked out and checked aside; then `mover` changes the checkout."""

import contextlib
import fcntl
import marshal
import os
import re
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import anyio
import msgspec

from dsh_sidecar.git import trees
from dsh_sidecar.git.command import Git, GitError
from dsh_sidecar.git.repository import Repository
from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain
from dsh_sidecar.workspaces import creation, hooks
from dsh_sidecar.workspaces.bases import commit_files
from dsh_sidecar.workspaces.environment import environment_in
from dsh_sidecar.workspaces.merged import is_in, stands, unlanded_since
from dsh_sidecar.workspaces.records import FixedBase, How, Landed, Work, Workspace, landing_ref
from dsh_sidecar.workspaces.targets import Target, blocked, conflict, find_target, in_the_way, refuse_if_busy

Check = Callable[[Workspace], Awaitable[None]]

_MOVER = os.path.join(os.path.dirname(__file__), "mover.py")
_ROUNDS = 5
_FULL = re.compile(
    r"No space left|quota exceeded|(unable to|couldn't|failed to) write|(write|I/O) error", re.I
)
# An editor's `git status` holds the index for a moment.
_LOCK_PAUSES = (0.05, 0.15, 0.5)
_SUBMODULE_MODE = "160000"


async def land(
    repository: Repository,
    work: Work,
    env: Mapping[str, str],
    *,
    message: str,
    scratch: str,
    copy_ignored_mb: float,
    into: str | None = None,
    squash: bool = False,
    check: Check | None = None,
) -> Landed:
    """Lands once, however often it is called or interrupted. If it raises, nothing of the user's has changed.

    `check` is given a workspace whenever the result differs from the run's own, and raises to refuse it.
    `scratch` is a folder for this call alone. `message` is for the commit, if one is needed.
    """
    try:
        async with _turn(repository, env) as lock:
            landing = _Landing(repository, work, env, message, scratch, copy_ignored_mb, squash, check, lock)
            for _ in range(_ROUNDS):
                await creation.remove(scratch)
                if landed := await landing.attempt(await find_target(repository, work, into, env)):
                    return landed
        raise blocked(
            "The branch or its files kept changing during the landing. Land again when they are still."
        )
    except (GitError, ProgramError, OSError) as error:
        raise _failed(str(error)) from error
    except SidecarError as error:
        raise blocked(error.message) if error.code == "REPOSITORY_MISSING" else error from None
    finally:
        with anyio.CancelScope(shield=True):
            await creation.remove(scratch)


@contextlib.asynccontextmanager
async def _turn(repository: Repository, env: Mapping[str, str]) -> AsyncIterator[int]:
    """Waits for a mover that outlived its caller. A lock on the folder itself leaves no file behind."""
    repository.git(env)
    lock = os.open(repository.common_dir, os.O_RDONLY)
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await anyio.sleep(0.05)
        yield lock
    finally:
        os.close(lock)


class _Step(NamedTuple):
    """From the commit `old` to `new`. For `files`, both are snapshots that no branch will hold."""

    how: How
    old: str
    new: str
    is_combined: bool = False


@dataclass
class _Landing:
    repository: Repository
    work: Work
    env: Mapping[str, str]
    message: str
    scratch: str
    copy_ignored_mb: float
    squash: bool
    check: Check | None
    lock: int

    @property
    def git(self) -> Git:
        return self.repository.git(self.env)

    async def attempt(self, target: Target) -> Landed | None:
        """None if the target changed meanwhile."""
        recorded = target.landings.get(self.work.run_id)
        if await stands(self.git, recorded, target):
            return recorded
        await refuse_if_busy(self.repository, target, self.env)
        step = await self._work_out(target)
        if step.how == "already":
            return Landed(target.branch, "already", target.tip, target.work_tree)
        workspace = None
        if self.squash and step.how == "squash" and await hooks.has_commit_hooks(self.repository, self.env):
            workspace = await self._workspace(target, step.new)
            step = await self._commit_through_hooks(workspace, step)
        is_checked = step.is_combined and self.check is not None
        if self.check and is_checked:
            await self.check(workspace or await self._workspace(target, step.new))
            # A check is slow, and the user may have switched branch under it.
            now = await find_target(self.repository, self.work, target.branch, self.env)
            if now.tip != target.tip or (step.how == "files" and now.checkout != target.checkout):
                return None
            target = now
            await refuse_if_busy(self.repository, target, self.env)
        tip = target.tip if step.how == "files" else step.new
        undo = self._undo(target, step)
        landed = Landed(target.branch, step.how, tip, target.work_tree, step.is_combined, is_checked, undo)
        return landed if await self._move(target, step, landed) else None

    async def _work_out(self, target: Target) -> _Step:
        git, work, old = self.git, self.work, target.tip
        since = await unlanded_since(git, work, target)
        if work.base.is_snapshot:
            top, git_dir = target.require_checkout()
            os.makedirs(self.scratch, exist_ok=True)
            old = await commit_files(Git(top, self.env), git_dir, old, f"{self.scratch}/index")
        elif await git.is_ancestor(work.commit, old):
            return _Step("already", old, old)
        # If the branch lacks the base, a merge would bring in commits that are not the run's.
        keeps_history = not (work.base.is_snapshot or self.squash) and await git.is_ancestor(since, old)
        if keeps_history and await git.is_ancestor(old, work.commit):
            return _Step("fast-forward", old, work.commit)
        since_tree, old_tree, own_tree = await git.lines(
            "rev-parse", *(f"{commit}^{{tree}}" for commit in (since, old, work.commit))
        )
        tree = own_tree if since_tree == old_tree else await self._merge(target, since, old, keeps_history)
        if tree is None or tree == old_tree:
            return _Step("already", old, old)
        if work.base.is_snapshot:
            return _Step("files", old, await git.own_commit(tree, self.message, old), tree != own_tree)
        if keeps_history:
            message = f"Merge run {work.run_id}: {self.message}"
            new = await trees.users_commit(git, tree, message, old, work.commit)
            return _Step("merge", old, new, tree != own_tree)
        return _Step("squash", old, await trees.users_commit(git, tree, self.message, old), tree != own_tree)

    async def _merge(self, target: Target, since: str, old: str, keeps_history: bool) -> str | None:
        """None if the user took the work by hand, and has changed it since."""
        os.makedirs(self.scratch, exist_ok=True)
        base = None if keeps_history else since
        tree, conflicts = await trees.merge(self.git, base, old, self.work.commit, scratch=self.scratch)
        if conflicts and not await is_in(self.git, self.work, target.tip):
            raise conflict(self.work, target.branch, conflicts)
        return tree

    async def _workspace(self, target: Target, commit: str) -> Workspace:
        path = f"{self.scratch}/landing-{self.work.run_id}"
        base = FixedBase(commit, target.branch)
        return await creation.create(
            self.repository, path, base, self.env, copy_ignored_mb=self.copy_ignored_mb
        )

    async def _commit_through_hooks(self, workspace: Workspace, step: _Step) -> _Step:
        inside = Git(workspace.path, environment_in(workspace, self.env))
        await inside.run("reset", "-q", "--soft", step.old)
        commit = (*hooks.with_commit_hooks(workspace), "commit", "-q", "--file=-")
        try:
            await inside.run(*commit, stdin=self.message, hooks=True)
        except GitError as error:
            raise blocked(
                f"Your commit hooks refused the squashed commit:\n{error.words}\nLand without `--squash`, or make "
                f"the commit yourself after `git merge --squash {self.work.commit[:12]}`."
            ) from error
        new, tree, own_tree = await inside.lines(
            "rev-parse", "HEAD", "HEAD^{tree}", f"{self.work.commit}^{{tree}}"
        )
        await creation.bring_home(workspace, [new], self.env)
        await creation.check_out(workspace, new, self.env)
        return _Step("squash", step.old, new, tree != own_tree)

    def _undo(self, target: Target, step: _Step) -> str:
        """Each form fails, and changes nothing, if it would take later work with it."""
        git = shlex.join(["git", "-C", target.work_tree or self.repository.main])
        branch, old, new = shlex.quote(target.branch), step.old[:12], step.new[:12]
        if step.how == "files":
            revert = f"{git} diff-tree -p --binary {new} {old} | {git} apply --whitespace=nowarn"
            return f"{revert} && {git} update-ref -d {landing_ref(self.work.run_id)}"
        move = "checkout --no-overwrite-ignore -B" if target.checkout else "branch -f"
        return f"{git} update-ref {shlex.quote(target.ref)} {new} {new} && {git} {move} {branch} {old}"

    async def _move(self, target: Target, step: _Step, landed: Landed) -> bool:
        git = Git(target.checkout.top, self.env) if target.checkout else self.git
        record = await git.own_commit(f"{step.new}^{{tree}}", msgspec.json.encode(landed).decode(), step.new)
        move = f"verify {target.ref}" if step.how == "files" else f"update {target.ref} {step.new}"
        record_ref = landing_ref(self.work.run_id)
        plan: dict[str, Any] = {
            "git": git.argv(),
            "ref": target.ref,
            "listed_path": target.listed_path,
            "updates": f"{move} {target.tip}\nupdate {record_ref} {record}\n",
            "proof": (record_ref, record) if step.how == "files" else (target.ref, step.new),
            "reason": f"dsh-sidecar: land {self.work.run_id}",
        }
        if target.checkout:
            changes = await trees.changes_between(git, step.old, step.new)
            plan |= {
                "git_dir": target.checkout.git_dir,
                "index": f"{self.scratch if step.how == 'files' else target.checkout.git_dir}/index",
                "keeps_index": step.how == "files",
                "old": step.old,
                "new": step.new,
                "added": tuple(c.path for c in changes if c.status == "A" and c.mode != _SUBMODULE_MODE),
                "replaced": tuple(c.path for c in changes if c.status != "A"),
            }
        for pause in (*_LOCK_PAUSES, 0):
            kind, detail = await self._run_mover(git, plan)
            if kind != "locked":
                break
            await anyio.sleep(pause)
        if kind == "in_the_way" and not await self._has_snapshot_aged(target, step):
            raise in_the_way(git.cwd, detail)
        if kind == "locked":
            raise blocked(
                f"The index is locked. If no git command is running, delete {detail}. Then land again."
            )
        if kind == "failed":
            raise _failed(detail)
        return kind == "landed"

    async def _run_mover(self, git: Git, plan: dict[str, Any]) -> tuple[str, Any]:
        argv = [sys.executable, "-I", "-S", _MOVER]
        with anyio.CancelScope(shield=True):
            ended = await run_program(
                argv, cwd=git.cwd, env=git.env, stdin=marshal.dumps(plan), pass_fds=[self.lock]
            )
        kind, detail = marshal.loads(ended.stdout) if ended.stdout else ("landed", None)
        return kind, detail

    async def _has_snapshot_aged(self, target: Target, step: _Step) -> bool:
        if step.how != "files":
            return False
        top, git_dir = target.require_checkout()
        tree = await trees.snapshot(Git(top, self.env), git_dir, f"{self.scratch}/index")
        return tree != await self.git.text("rev-parse", f"{step.old}^{{tree}}")


def _failed(words: str) -> SidecarError:
    advice = "The disk may be full. Free some space" if _FULL.search(words) else "Correct that"
    return blocked(
        f"The landing failed, and nothing was changed: {plain(words).strip()}\n{advice}, then land again."
    )
