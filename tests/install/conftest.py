import os
import shutil
import sys

import pytest


@pytest.fixture
def need():
    """Finds a program. In CI, where every one is installed, its absence is a failure."""

    def find(program):
        path = shutil.which(program, path=f"{sys.prefix}/bin:{os.environ['PATH']}")
        return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find


@pytest.fixture
def awkward_python(sidecar):
    """Our interpreter, at a path that a unit file or a shell would misread."""
    environment = sidecar.root / "zoë 100% %h $HOME"
    environment.symlink_to(sys.prefix)
    return environment / "bin/python"
