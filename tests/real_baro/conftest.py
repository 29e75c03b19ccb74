import pytest


@pytest.fixture(autouse=True)
def _no_fault_in_the_daemon(sidecar):
    yield
    assert "Traceback" not in sidecar.log()
