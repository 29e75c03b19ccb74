"""One scenario on three baros: the simulated 0.91, the simulated newer one, and the real one in BARO_BIN."""

import json
import os
import shutil
from pathlib import Path

import pytest

from dsh_sidecar.testing.agents import RealBaro
from dsh_sidecar.testing.baro import SimulatedBaro
from tests.support.repository import git, make_repository
from tests.support.runs import Runs

_NO_REAL_BARO = pytest.mark.skipif(not os.environ.get("BARO_BIN"), reason="BARO_BIN names no real baro")
_KINDS = {"0.91": (), "newer": (), "real": (pytest.mark.real_baro, _NO_REAL_BARO)}

# Fails once any file named `broken` lies beside it.
TEST_JS = """\
if (require("fs").existsSync("broken")) {
  console.error("1 failing: the code is broken")
  process.exit(1)
}
"""
PACKAGE = {
    "package.json": json.dumps({"scripts": {"test": "node test.js"}}),
    "test.js": TEST_JS,
    # In a new home, npm would otherwise look for a newer npm.
    ".npmrc": "update-notifier=false\n",
}
BREAKS_THE_TESTS = {"broken": "yes\n"}


def _params(kinds):
    return [pytest.param(kind, marks=_KINDS[kind]) for kind in kinds]


def on_baros(*kinds):
    """Runs a test that takes `any_baro` on these alone."""
    return pytest.mark.parametrize("any_baro", _params(kinds), indirect=True)


@pytest.fixture(params=_params(_KINDS))
def any_baro(request, tmp_path):
    """Has the controls of `baro`, and a `kind`. The repository's real tests decide, so use `project`."""
    if request.param == "real":
        program = shutil.which(os.path.expanduser(os.environ["BARO_BIN"]))
        assert program, "BARO_BIN is not an executable"
        baro = RealBaro(tmp_path / "bin", Path(program))
    else:
        baro = SimulatedBaro(tmp_path / "bin", generation=request.param, real_tests=True)
    baro.kind = request.param
    with baro:
        yield baro


@pytest.fixture
def project(tmp_path):
    """A repository with a test that baro finds, and an identity, without which a real baro cannot merge."""
    path = make_repository(tmp_path / "project")
    git(path, "config", "user.name", "Project User")
    git(path, "config", "user.email", "user@example.invalid")
    commit_files(path, PACKAGE, "Add a test")
    return path


@pytest.fixture
def any_runs(sidecar, project, any_baro):
    """As `runs`, with `any_baro` and `project`."""
    return Runs(sidecar.start(), project, any_baro)


def commit_files(repo, files, message="Change some files"):
    for name, content in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(content)
    git(repo, "add", "--", *files)
    git(repo, "commit", "-q", "-m", message, "--", *files)
    return git(repo, "rev-parse", "HEAD")


def add_remote(repo):
    """A bare repository beside `repo`, as its origin. baro pushes only where there is one."""
    remote = repo.with_name(f"{repo.name}-remote.git")
    git(repo, "init", "-q", "--bare", "-b", "main", remote)
    git(repo, "remote", "add", "origin", remote)
    git(repo, "push", "-q", "origin", "main")
    return remote


def add_hook(git_dir, name, script):
    hook = git_dir / "hooks" / name
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
