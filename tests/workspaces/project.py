"""A user's repository, and runs on it whose agents are a few lines of git."""

import functools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import anyio
import pytest

from dsh_sidecar.git.repository import open_repository
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.testing.baro import Scenario, Story
from dsh_sidecar.workspaces import bases, branches, collection, creation, landing
from dsh_sidecar.workspaces.environment import environment_in
from dsh_sidecar.workspaces.records import FixedBase, Work, Workspace

TEN_LINES = "".join(f"line {number}\n" for number in range(10))
# The upkeep that a newer git starts after a commit holds a lock, which would pass for litter of ours.
_USERS_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[maintenance]\nauto = false\n"
_GIT_VERSION = tuple(map(int, re.findall(r"\d+", subprocess.getoutput("git --version"))[:2]))


def needs_git(*version):
    return pytest.mark.skipif(version > _GIT_VERSION, reason=f"needs git {version[0]}.{version[1]}")


def wait(function, *args, **options):
    return anyio.run(functools.partial(function, *args, **options), backend_options={"use_uvloop": True})


def refusal(code, function, *args, **options):
    with pytest.raises(SidecarError) as raised:
        function(*args, **options)
    assert raised.value.code == code, raised.value.message
    return raised.value


def write(folder, files):
    """None deletes a file."""
    for name, text in files.items():
        path = Path(folder, name)
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())


def writing(files, **options):
    return Scenario(stories=[Story("S1", "Write the files", files=files)], **options)


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)


def edited(text=TEN_LINES, **lines):
    """`edited(l3="x")` is the ten lines with the fourth replaced."""
    for key, line in lines.items():
        text = text.replace(f"line {key[1:]}\n", f"{line}\n")
    return text


def files_in(folder):
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in names):
            found[str(path.relative_to(folder))] = (
                os.readlink(path) if path.is_symlink() else path.read_bytes()
            )
    return found


class Attempt(NamedTuple):
    run_id: str
    base: FixedBase
    workspace: Workspace

    @property
    def path(self):
        return Path(self.workspace.path)


class Project:
    def __init__(self, folder, files=None, init=()):
        self.folder, self.top, self.home = folder, folder / "shop", folder / "home"
        write(self.home, {".gitconfig": _USERS_CONFIG})
        (folder / "tmp").mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(folder / "tmp")}
        self.runs = 0
        self.top.mkdir()
        self.git("init", "-q", "-b", "main", *init)
        self.commit(files or {"a.txt": TEN_LINES, "b.txt": TEN_LINES, ".gitignore": ".env\nbuild/\n"})

    def sh(self, command, cwd=None, env=None, check=True):
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        ended = subprocess.run(argv, cwd=cwd or self.top, env=env or self.env, capture_output=True)
        assert not (check and ended.returncode), (ended.stdout + ended.stderr).decode(errors="replace")
        return ended

    def git(self, *args, cwd=None):
        return os.fsdecode(self.sh(["git", *args], cwd).stdout).rstrip("\n")

    def commit(self, files, cwd=None, message="Change"):
        write(cwd or self.top, files)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "--allow-empty", "-m", message, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def read(self, name):
        return (self.top / name).read_text()

    def seen(self):
        """All that the user sees of their repository."""
        git_dir = Path(self.repository.common_dir)
        notes = [git_dir / "config", git_dir / "info/exclude", Path(self.repository.git_dir, "HEAD")]
        return {
            "files": files_in(self.top),
            "index": self.git("ls-files", "--stage", "-v"),
            "refs": self.git("for-each-ref", "refs/heads", "refs/tags", "refs/remotes", "refs/stash"),
            "notes": [note.read_bytes() for note in notes if note.exists()],
            "litter": [*git_dir.rglob("*.lock"), *git_dir.rglob("dsh-sidecar-*")],
        }

    @functools.cached_property
    def repository(self):
        return wait(open_repository, str(self.top), self.env)

    def move_to(self, top):
        self.top = top
        vars(self).pop("repository", None)

    def call(self, function, *args, **options):
        return wait(function, self.repository, *args, self.env, **options)

    def start(self, wanted="head", fix=bases.fix_base, copy_ignored_mb=100, **options):
        """`wanted` is what `fix` takes: a revision, or the work to build on."""
        self.runs += 1
        run_id = f"{self.runs:06x}abcdef"
        base = self.call(fix, run_id, wanted)
        path = str(self.folder / "workspaces" / f"shop-{run_id}")
        workspace = self.call(creation.create, path, base, copy_ignored_mb=copy_ignored_mb, **options)
        return Attempt(run_id, base, workspace)

    def inside(self, attempt, command, check=True):
        return self.sh(command, attempt.workspace.cwd, environment_in(attempt.workspace, self.env), check)

    def collect(self, attempt):
        return wait(collection.collect, attempt.workspace, attempt.run_id, 1, self.env)

    def finish(self, attempt, files):
        self.git("checkout", "-q", "-b", "baro/goal-1", cwd=attempt.path)
        self.commit(files, attempt.path)
        work = Work(attempt.run_id, attempt.base, self.collect(attempt).commit)
        wait(creation.remove, attempt.workspace.path)
        return work

    def work(self, files, wanted="head", **options):
        return self.finish(self.start(wanted, **options), files)

    def publish(self, work, label="Add it", **options):
        return self.call(branches.publish_branch, work, label, **options)

    def land(self, work, **options):
        scratch = self.folder / "workspaces" / f"landing-{work.run_id}"
        try:
            return self.call(
                landing.land, work, message="Add it", scratch=str(scratch), copy_ignored_mb=100, **options
            )
        finally:
            assert not scratch.exists()

    def refused(self, code, work, **options):
        """Lands, and expects a refusal that changes nothing."""
        before = self.seen()
        error = refusal(code, self.land, work, **options)
        assert self.seen() == before
        return error.message
