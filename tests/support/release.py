"""The first release, taken from this repository's history."""

import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "93ee2aa"


def install_release(folder):
    """Returns the command that starts its daemon."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "daemon"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This copy of the project has no history back to {RELEASE}: {archive.stderr.decode()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder / 'daemon'}", sys.executable, "-m", "dsh_sidecar.server"]
