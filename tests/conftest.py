import pytest
from hypothesis import HealthCheck, settings

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar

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
