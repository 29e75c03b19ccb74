"""Where stories are worked on and merged, and what baro leaves in the repository on the way."""

import json
import os
import shutil
import time
import zlib
from pathlib import Path

from dsh_sidecar.testing.baro.endings import Verdict
from dsh_sidecar.testing.baro.git import GitError, ask_git, git
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.scenario import Story
from dsh_sidecar.testing.baro.work import slug

_ARTIFACTS = (
    "\n# baro: run artifacts (never commit into the user's branch)\nprd.json\nadr/\nAGENTS.md\nCLAUDE.md\n"
)
_DEPENDENCIES = {"node_modules": "package.json", ".venv": "pyproject.toml"}
# baro names the branch after its own restatement of the goal, which always starts so.
_RESTATED = "Goal envelope (confirmed before planning) Objective: "


class Integration:
    """baro 0.91, which merges into whatever the user's checkout has checked out."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.checkout = host.invocation.cwd
        # Where merges, tests and pushes happen.
        self.tree = self.checkout
        self.run_id = os.environ.get("BARO_RUN_ID") or f"run-progressive-{os.urandom(8).hex()}"
        self.state = Path.home() / ".baro" / "runs"
        self.worktrees = host.temporary_folder / "baro-worktrees" / self.run_id
        self.plan_file = self.checkout / "prd.json"
        self.branch = ""
        self.base = ""
        # A resumed run's plan, and the stories that have merged in any process.
        self.saved_plan: list[Story] | None = None
        self.passed: list[str] = []
        self._recoveries = 0

    def open(self) -> None:
        if not self.host.record.start_commit and set(os.listdir(self.checkout)) <= {"baro.lock", "prd.json"}:
            git(self.checkout, "init", "--quiet")
            git(self.checkout, "commit", "--allow-empty", "-m", "baro: initialize repository")
        try:
            self._start_branch()
        except GitError as error:
            raise GitError(f"Failed to create fresh branch `{self.branch}`: {error}") from None
        self.base = ask_git(self.tree, "rev-parse", "HEAD") or ""
        self.host.record.branch, self.host.record.worktrees = self.branch, str(self.worktrees)
        self.host.record.save(self.host.folder)
        self._exclude(_ARTIFACTS)

    def close(self, verdict: Verdict) -> None:
        shutil.rmtree(self.worktrees, ignore_errors=True)

    def save_plan(self, stories: list[Story]) -> None:
        listed = [
            {"id": s.id, "title": s.title, "dependsOn": s.depends_on, "passes": s.id in self.passed}
            for s in stories
        ]
        plan = {"project": self.checkout.name, "branchName": self.branch, "userStories": listed}
        self.plan_file.write_text(json.dumps({**plan, "goal": self.host.invocation.goal}, indent=2))

    def add_worktree(self, story: Story) -> Path:
        path, branch = self._path_of(story), self._branch_of(story)
        git(self.tree, "worktree", "add", "-b", branch, str(path), "HEAD")
        self.link_dependencies(path)
        self.host.log("_git", f"created {branch} at {path}")
        return path

    def remove_worktree(self, story: Story) -> None:
        ask_git(self.tree, "worktree", "remove", "--force", str(self._path_of(story)))
        ask_git(self.tree, "branch", "-D", self._branch_of(story))

    def merge(self, story: Story) -> str | None:
        """The error, if it fails. baro calls that a conflict whatever git said."""
        try:
            git(self.tree, "merge", "--no-ff", "-m", f"baro: merge story {story.id}", self._branch_of(story))
        except GitError:
            paths = (ask_git(self.tree, "diff", "--name-only", "--diff-filter=U") or "").splitlines()
            ask_git(self.tree, "merge", "--abort")
            self._recoveries += 1
            kept = f"baro-recovery/{self.run_id}/{_name_of(story)}/{self._recoveries}"
            git(self.tree, "branch", kept, self._branch_of(story))
            self.host.log("_git", f"preserved rejected attempt for story {story.id} at {kept}")
            where = f" on [{', '.join(paths)}]" if paths else ""
            return f"story {story.id} conflicts with already-merged work{where}"
        self.passed.append(story.id)
        return None

    def link_dependencies(self, tree: Path) -> None:
        for name, manifest in _DEPENDENCIES.items():
            shared = self.checkout / name
            if (shared.is_dir() or (self.checkout / manifest).exists()) and not (tree / name).exists():
                shared.mkdir(exist_ok=True)
                (tree / name).symlink_to(shared)
                self._exclude(f"\n# baro: shared dependency symlinks\n/{name}\n")

    def _start_branch(self) -> None:
        goal, seconds = self.host.invocation.goal, int(time.time()) % 100_000
        digest = zlib.crc32(f"{self.checkout}\0{goal}\0{os.getpid()}".encode(errors="replace"))
        self.branch = f"baro/{slug(_RESTATED + goal)}-{digest:08x}-{seconds}"
        git(self.checkout, "checkout", "--quiet", "-b", self.branch)

    def _exclude(self, lines: str) -> None:
        file = self.checkout / git(self.checkout, "rev-parse", "--git-path", "info/exclude")
        file.parent.mkdir(exist_ok=True)
        if lines not in (before := file.read_text() if file.exists() else ""):
            file.write_text(before + lines)

    def _path_of(self, story: Story) -> Path:
        return self.worktrees / _name_of(story)

    def _branch_of(self, story: Story) -> str:
        return f"baro-wt/{self.run_id}/{_name_of(story)}"


def _name_of(story: Story) -> str:
    return story.id if story.id.isalnum() else slug(story.id)
