import pytest

from tests.support.dsh import VERSIONS, Dsh


@pytest.fixture(params=VERSIONS)
def dsh(request, sidecar, repo, baro):
    """Every supported version, unless the test names its own with `on`."""
    with Dsh(request.param, sidecar, repo) as dsh:
        yield dsh
    assert "Traceback" not in sidecar.log()
