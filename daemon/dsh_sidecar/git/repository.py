"""Finds the user's repository, and refuses one that a run could not work in."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from dsh_sidecar.git.command import OWN_IDENTITY, Git, GitError, printable
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.stored import Stored
from dsh_sidecar.text import one_line

# What baro, too, overlooks in an empty directory.
_DROPPINGS = {".DS_Store", "Thumbs.db", "prd.json", "baro.lock", ".baro"}
_FILTER = re.compile(rb"^[^#\n]*\sfilter=([\w.-]+)", re.MULTILINE)
_PLACES = ("--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")


class Repository(Stored):
    """`top` is the work tree that a run was submitted in, and `git_dir` is that work tree's own.

    `common_dir` and `main` are the same for all of its work trees. `main` is the first work tree, or the
    folder of a bare layout. `spelling` is `top` as the user reaches it, if that is through a link.
    """

    top: str
    git_dir: str
    common_dir: str
    main: str
    subdirectory: str = ""
    spelling: str | None = None
    object_format: str = "sha1"

    @property
    def is_present(self) -> bool:
        return os.path.isdir(f"{self.common_dir}/objects")

    def git(self, env: Mapping[str, str]) -> Git:
        """For refs and objects, which outlive the work tree."""
        if not self.is_present:
            raise SidecarError(
                "REPOSITORY_MISSING",
                f"The repository {self.main} was moved or deleted. Put it back at that path, and try again.",
            )
        if os.path.exists(f"{self.top}/.git"):
            return Git(self.top, env)
        return Git(self.common_dir, env).using(GIT_DIR=self.common_dir)

    def checkout(self, env: Mapping[str, str]) -> Git:
        """For the user's files."""
        if (git := self.git(env)).cwd != self.top:
            raise SidecarError(
                "REPOSITORY_MISSING", f"The work tree {self.top} is gone. Put it back, or start a new run."
            )
        return git


async def find_repository(cwd: str, env: Mapping[str, str]) -> Repository:
    """Changes nothing. An empty directory is described as the repository that it would become."""
    git = Git(cwd, env)
    try:
        found = await git.run(
            "rev-parse", *_PLACES, "--show-object-format", "-q", "--verify", "HEAD", ok=(0, 1)
        )
    except GitError as error:
        if "not a git repository (or any" not in error.words:
            raise _unusable(cwd, error) from error
        if set(os.listdir(cwd)) - _DROPPINGS:
            raise _invalid(
                cwd,
                "is not in a git repository. Run `git init` there and commit its files, or correct `cwd`.",
            ) from error
        top = os.path.realpath(cwd)
        return Repository(top, f"{top}/.git", f"{top}/.git", top)
    if found.code:
        raise _invalid(
            cwd,
            "is on a branch with no commit, so a run has nothing to start from. "
            "Make one: `git add -A && git commit --allow-empty -m Start`.",
        )
    places = found.text.split("\n")
    if len(places) != 7 or printable(found.text) != found.text:
        raise _invalid(cwd, "has a line break or bytes that are not UTF-8 in its path. Rename it.")
    top, git_dir, common_dir, prefix, object_format = places[:5]
    if prefix and (await git.run("check-ignore", "-q", ".", ok=(0, 1))).code == 0:
        raise _invalid(
            cwd,
            f"is ignored by the repository {top}, so no work there could be committed. Run `git init` in it.",
        )
    await _require_filters(git, top, common_dir)
    main = top if git_dir == common_dir else common_dir.removesuffix("/.git")
    subdirectory = prefix.rstrip("/")
    spelling = _spelling(top, [cwd, env.get("PWD", "/")])
    return Repository(top, git_dir, common_dir, main, subdirectory, spelling, object_format)


async def open_repository(cwd: str, env: Mapping[str, str]) -> Repository:
    """As `find_repository`, but an empty directory becomes a repository with a first commit."""
    repository = await find_repository(cwd, env)
    if repository.is_present:
        return repository
    git = Git(cwd, env)
    await git.run("init", "-q")
    commit = ("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Start the repository")
    try:
        await git.run(*commit)
    except GitError:
        await git.using(**OWN_IDENTITY).run(*commit)
    return await find_repository(cwd, env)


def has_program(name: str, env: Mapping[str, str]) -> bool:
    return shutil.which(name, path=env.get("PATH", os.defpath)) is not None


def missing_tool(top: str, program: str) -> SidecarError:
    return _invalid(
        top, f"has files that need {program}, which is not on PATH. Install {program}, and try again."
    )


async def _require_filters(git: Git, top: str, common_dir: str) -> None:
    files = [Path(top, ".gitattributes"), Path(common_dir, "info/attributes")]
    names = {name.decode() for file in files if file.is_file() for name in _FILTER.findall(file.read_bytes())}
    for name in sorted(names):
        if name == "lfs":
            program = "git-lfs"
        elif await git.text("config", "--type=bool", f"filter.{name}.required", ok=(0, 1)) == "true":
            program = _first_word(await git.text("config", f"filter.{name}.smudge", ok=(0, 1)))
        else:
            continue
        if program and not has_program(program, git.env):
            raise missing_tool(top, program)


def _first_word(command: str) -> str:
    """The program of a shell command, if that is a plain name or a full path."""
    try:
        word = shlex.split(command)[0]
    except (ValueError, IndexError):
        return ""
    return word if re.fullmatch(r"[\w.-]+|/[\w./ -]+", word) else ""


def _spelling(top: str, paths: list[str]) -> str | None:
    folders = (str(folder) for path in paths for folder in (Path(path), *Path(path).parents))
    return next((f for f in folders if f != top and os.path.isabs(f) and os.path.realpath(f) == top), None)


def _unusable(cwd: str, error: GitError) -> SidecarError:
    if "could not be started" in error.words and os.path.isdir(cwd):
        return SidecarError("COMMAND_NOT_FOUND", "git was not found on PATH. Install git 2.34 or later.")
    if "must be run in a work tree" in error.words:
        return _invalid(
            cwd, "is a bare repository, or inside `.git`. Start the run in one of its work trees."
        )
    return _invalid(cwd, f"cannot be used. Correct what git reports: {error.words}")


def _invalid(path: str, rest: str) -> SidecarError:
    return SidecarError("CWD_INVALID", f"{one_line(printable(path), 300)} {rest}")
