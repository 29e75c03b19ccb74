"""The simulated run's real work in git: a branch, and one commit for each story."""

import re
import subprocess
import time
from pathlib import Path

from dsh_sidecar.testing.baro.scenario import Story

_SETTINGS = ("user.name=Simulated baro", "user.email=baro@example.invalid", "commit.gpgsign=false")


def start_branch(cwd: Path, goal: str) -> str:
    """Switches the checkout to a new branch, where baro also leaves it."""
    if not any((folder / ".git").exists() for folder in (cwd, *cwd.parents)):
        _git(cwd, "init", "--quiet")
    branch = f"baro/{_slug(goal)}-{time.time_ns() // 1_000_000 % 1_000_000}"
    _git(cwd, "checkout", "--quiet", "-b", branch)
    return branch


def commit_story(cwd: Path, branch: str, story: Story) -> None:
    """Commits one file, so that whatever else is in the work tree stays as it is."""
    name = f"story-{_slug(story.id)}.txt"
    (cwd / name).write_text(f"{story.id} on {branch}\n")
    _git(cwd, "add", "--force", name)
    _git(cwd, "commit", "--quiet", "--no-verify", "-m", f"feat({story.id}): {story.title[:200]}", name)


def _slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:32].strip("-") or "goal"


def _git(cwd: Path, *args: str) -> None:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    quiet = subprocess.DEVNULL
    subprocess.run(["git", *settings, *args], cwd=cwd, check=True, stdin=quiet, stdout=quiet)
