import sys

import pytest


@pytest.fixture
def awkward_python(sidecar):
    """Our interpreter, at a path that a unit file or a shell would misread."""
    environment = sidecar.root / "zoë 100% %h $HOME"
    environment.symlink_to(sys.prefix)
    return environment / "bin/python"
