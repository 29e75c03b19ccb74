"""Scratch git repositories."""

import subprocess


def git(repo, *args):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *args]
    return subprocess.run(command, cwd=repo, check=True, capture_output=True, text=True).stdout.strip()


def make_repository(path):
    path.mkdir(parents=True)
    git(path, "init", "-q", "-b", "main")
    (path / "README.md").write_text("A scratch repository.\n")
    git(path, "add", ".")
    git(path, "commit", "-q", "--no-gpg-sign", "-m", "Start")
    return path
