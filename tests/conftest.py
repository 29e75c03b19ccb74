import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.support.baros import any_baro, any_runs, project  # noqa: F401
from tests.support.dsh import CHECKOUT, locked
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar

TOOLS = f"{sys.prefix}/bin:{os.environ['PATH']}"
PNPM = "pnpm@10"

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=20_000)
settings.load_profile("quick")


@pytest.fixture
def sidecar():
    """A private home. Its daemon is not started yet."""
    with Sidecar() as sidecar:
        yield sidecar


@pytest.fixture
def client(sidecar):
    return sidecar.start().connect()


@pytest.fixture(scope="module")
def shared_sidecar():
    with Sidecar() as sidecar:
        yield sidecar.start()


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "repo")


@pytest.fixture
def baro(tmp_path):
    with SimulatedBaro(tmp_path / "bin", Scenario()) as baro:
        yield baro


@pytest.fixture
def runs(sidecar, repo, baro):
    """A started daemon, and short ways to start and observe runs on it."""
    return Runs(sidecar.start(), repo, baro)


@pytest.fixture
def need():
    """Finds a program. In CI, where every one is installed, its absence is a failure."""

    def find(program):
        path = shutil.which(program, path=TOOLS)
        return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find


@pytest.fixture
def pnpm_path(need):
    """A PATH with pnpm on it."""
    folder = CHECKOUT / ".cache" / PNPM
    programs = folder / "node_modules/.bin"
    with locked(folder / "install.lock"):
        if not (programs / "pnpm").exists():
            install = [need("npm"), "install", "--no-package-lock", "--no-audit", "--prefix", folder, PNPM]
            subprocess.run(install, env=os.environ | {"PATH": TOOLS}, capture_output=True)
    need(str(programs / "pnpm"))
    return f"{programs}:{TOOLS}"
