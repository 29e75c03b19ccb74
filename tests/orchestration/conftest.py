import contextlib

import pytest

from tests.support.sage import Shim


@pytest.fixture
def orchestrate(sidecar):
    """Starts a call of `sage.orchestrate` from a caller that can start children."""
    with contextlib.ExitStack() as shims:
        yield lambda **params: shims.enter_context(Shim(sidecar.start(), **params))


@pytest.fixture
def for_baro(sidecar, repo, baro):
    """The params that let an orchestration run the simulated baro."""
    path = f"{baro.folder}:{sidecar.env['PATH']}"
    return {"cwd": str(repo), "env": {"HOME": str(sidecar.home), "PATH": path}}
