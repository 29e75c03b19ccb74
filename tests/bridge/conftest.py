from contextlib import ExitStack, closing

import pytest

from tests.bridge.shim import Shim


@pytest.fixture
def attach(runs):
    """Connects a shim with this plugin config to a real daemon."""
    with ExitStack() as shims:
        yield lambda *greeting, **config: shims.enter_context(closing(Shim(runs, *greeting, **config)))
    assert "Traceback" not in runs.sidecar.log()
