"""The product as users get it: built, then installed outside the checkout. These run when CI is set."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import psutil
import pytest

from tests.install.delegating import delegate
from tests.support.dsh import CHECKOUT, OLDEST, Dsh
from tests.support.repository import git, make_repository

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI"), reason="slow, and needs PyPI: set CI=true to run it"
)


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    """Runs uv where Node and npm do not work."""
    programs = tmp_path_factory.mktemp("programs")
    for program in ("node", "npm", "npx"):
        (programs / program).symlink_to(shutil.which("false"))
    env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}

    def run(*arguments):
        command = [sys.executable, "-m", "uv", "--quiet", *arguments]
        subprocess.run(command, env=env, cwd=programs, check=True)

    return run


def project_files(*folders):
    """Those that are not committed yet count, so that the test judges the tree as it stands."""
    listed = git(CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard", *folders)
    return [name for name in listed.split("\0") if (CHECKOUT / name).is_file()]


@pytest.fixture(scope="module")
def dist(uv, tmp_path_factory):
    """uv builds the wheel from the sdist, which proves the sdist whole."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return folder


@pytest.fixture
def wheel(dist):
    return next(dist.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    clone = make_repository(tmp_path / "clone")
    for name in project_files():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, clone / name)
    git(clone, "add", ".")
    git(clone, "commit", "-q", "--no-gpg-sign", "-m", "The tree as it stands")
    return f"git+{clone.as_uri()}"


def test_the_wheel_and_the_sdist_carry_the_shim_the_units_and_the_schemas(dist, wheel):
    with zipfile.ZipFile(wheel) as archive:
        in_wheel = {name.removeprefix("dsh_sidecar/") for name in archive.namelist()}
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        in_sdist = {name.partition("/")[2].removeprefix("daemon/dsh_sidecar/") for name in archive.getnames()}
    wanted = {
        name.removeprefix("daemon/dsh_sidecar/")
        for name in project_files("daemon", "plugin_shim", "schemas")
        if not name.endswith((".d.ts", "tsconfig.json", "biome.json"))
    }

    assert {"plugin_shim/client.js", "install/units/dsh-sidecar.service"} <= wanted
    assert any(name.startswith("schemas/") for name in wanted)
    assert wanted - in_wheel == set()
    assert wanted - in_sdist == set()
    assert [name for name in in_wheel | in_sdist if "node_modules" in name or ".cache" in name] == []


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installation_runs_the_demo_sets_up_dsh_and_takes_a_delegation(
    request, uv, sidecar, repo, baro, tmp_path, source
):
    environment = tmp_path / "my tools é"
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, request.getfixturevalue(source))
    sidecar.env["PATH"] = os.defpath

    def installed(*arguments, env):
        command = [environment / "bin/dsh-sidecar", *arguments]
        done = subprocess.run(command, env=env, cwd=repo, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "Merged into main" in installed("demo", env=sidecar.env)
    with Dsh(OLDEST, sidecar, repo) as dsh:
        installed("setup", "--profile", "headless", env=dsh.env)
        delegate(dsh, baro)

    (run,) = json.loads(installed("status", "--json", env=sidecar.env))["runs"]
    assert run["outcome"]["classification"] == "succeeded"
    assert psutil.Process(sidecar.pid).cmdline()[0].startswith(str(environment))
