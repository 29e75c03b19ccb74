"""baro from about 0.116 on, as read from its source: it merges in a worktree, and saves its runs."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from dsh_sidecar.testing.baro.endings import Verdict
from dsh_sidecar.testing.baro.git import ask_git, git
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.integration import Integration
from dsh_sidecar.testing.baro.scenario import Story
from dsh_sidecar.testing.baro.work import slug


class NewerIntegration(Integration):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.run_id = f"run-{os.getpid()}"
        self.state = Path(os.environ.get("BARO_HOME") or Path.home() / ".baro") / "runs"
        self.worktrees = host.temporary_folder / "baro-worktrees.noindex" / self.run_id
        self.tree = self.worktrees / "__run"
        self.plan_file = self.state / self.run_id / "prd.json"
        self._users_branch = ask_git(self.checkout, "branch", "--show-current")
        if not host.invocation.base:
            self._take_up_saved_run()

    def close(self, verdict: Verdict) -> None:
        refusal = self._fast_forward(verdict)
        moved = f"not updated ({refusal})" if refusal else f"fast-forwarded to {self.branch}"
        print(f"[integration] host checkout {moved}", file=sys.stderr)
        if verdict.reason is None:
            self._save_status("finished")
        ask_git(self.checkout, "worktree", "remove", "--force", str(self.tree))
        super().close(verdict)

    def _take_up_saved_run(self) -> None:
        """The checkout's newest unfinished run goes on unasked, if the goal is the same and work is left."""
        newest_first = sorted(self.state.glob("*/run.json"), key=lambda file: -file.stat().st_mtime_ns)
        for file in newest_first:
            run = json.loads(file.read_text() or "{}")
            if (run.get("checkout"), run.get("status")) == (str(self.checkout), "active"):
                break
        else:
            return
        plan_file, goal = file.with_name("prd.json"), self.host.invocation.goal
        plan = json.loads(plan_file.read_text())
        passed = [story["id"] for story in plan["userStories"] if story["passes"]]
        if (
            plan["goal"].split() == goal.split()
            and len(passed) < len(plan["userStories"])
            and self._has_branch(run["branch"])
        ):
            print(f"[baro] resuming the unfinished run {run['runId']}", file=sys.stderr)
            scripted = {story.id: story for story in self.host.scenario.plan(goal)}
            self.saved_plan = [
                replace(scripted.get(s["id"]) or Story(s["id"], s["title"]), depends_on=s["dependsOn"])
                for s in plan["userStories"]
            ]
            self.branch, self.passed, self.plan_file = run["branch"], passed, plan_file

    def _start_branch(self) -> None:
        if self.saved_plan:
            git(self.checkout, "worktree", "add", "--force", str(self.tree), self.branch)
        else:
            self.branch = f"baro/{slug(self.host.invocation.goal)}"
            if self._has_branch(self.branch):
                self.branch += f"-{os.getpid()}"
            start = self.host.invocation.base or "HEAD"
            git(self.checkout, "worktree", "add", "-b", self.branch, str(self.tree), start)
        self.link_dependencies(self.tree)
        self._save_status("active")

    def _fast_forward(self, verdict: Verdict) -> str | None:
        """Moves the user's branch, or gives baro's code for why not."""
        if self.host.invocation.base:
            return "base_ref_run"
        if verdict.reason:
            return "verification_failed"
        if not self._users_branch or git(self.checkout, "branch", "--show-current") != self._users_branch:
            return "not_on_base_branch"
        if git(self.checkout, "status", "--porcelain", "--untracked-files=no"):
            return "host_checkout_dirty"
        if ask_git(self.checkout, "merge", "--ff-only", self.branch) is None:
            return "not_fast_forward"
        return None

    def _save_status(self, status: str) -> None:
        folder = self.plan_file.parent
        folder.mkdir(parents=True, exist_ok=True)
        run = {"runId": folder.name, "checkout": str(self.checkout), "branch": self.branch, "status": status}
        if not self.plan_file.exists():
            self.save_plan([])
        (folder / "run.json").write_text(json.dumps(run))

    def _has_branch(self, name: str) -> bool:
        return bool(ask_git(self.checkout, "rev-parse", "--verify", f"refs/heads/{name}"))

    def _path_of(self, story: Story) -> Path:
        return super()._path_of(story) / self.checkout.name
