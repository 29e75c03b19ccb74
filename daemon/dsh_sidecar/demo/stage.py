"""Where the demo plays: one scratch folder that holds a home, a repository and a daemon's files."""

import os
import re
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from dsh_sidecar import paths
from dsh_sidecar.keeper import tree
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.testing.baro import SimulatedBaro

T = TypeVar("T")

# No credential, proxy or git setting of the user's comes along.
_KEPT_VARIABLES = re.compile(r"PATH|TZ|LANG|LC_\w+|TERM|COLORTERM|(NO|FORCE)_COLOR|COLUMNS|LINES|PYTHON\w+")
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE = 120


class Stage:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.repository = root / "calc"
        self.baro = SimulatedBaro(root / "bin")
        names = ("HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
        self.folders = dict.fromkeys(names, str(root))

    def run_params(self) -> dict[str, Any]:
        # The daemon would take HOME from the environment that this process was started with.
        return {"cwd": str(self.repository), "command": self.baro.command, "env": self.folders}

    def git(self, *arguments: str) -> str:
        command = ["git", "-c", "user.name=Demo", "-c", "user.email=demo@example.invalid", *arguments]
        return subprocess.run(command, cwd=self.repository, check=True, capture_output=True, text=True).stdout

    def create_repository(self) -> None:
        self.repository.mkdir()
        (self.repository / "README.md").write_text("# calc\n")
        self.git("init", "--initial-branch=main")
        self.git("add", ".")
        self.git("commit", "--message=Start the calculator")


@contextmanager
def open_stage() -> Iterator[Stage]:
    """Moves this process into the stage for good. However it ends, no process or file is left."""
    if not shutil.which("git"):
        raise SidecarError("DEMO_FAILED", "The demo needs git, which is not on PATH. Install it.")
    tag = secrets.token_hex(6)
    tree.claim_descendants(tag)
    # Held until there is a `finally` to clean up after them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    for number in _ENDING_SIGNALS:
        signal.signal(number, _leave)
    root = Path(tempfile.mkdtemp(prefix="sidecar-demo-"))
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
        stage = Stage(root)
        _enter_environment(stage.folders)
        stage.create_repository()
        yield stage
    finally:
        _ignore_signals()
        _kill_everything(tag, root)
        shutil.rmtree(root)


def wait_for(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SidecarError("DEMO_FAILED", f"Waited {_PATIENCE} s for {what}. Try `dsh-sidecar doctor`.")
        time.sleep(0.05)
    return value


def _enter_environment(folders: dict[str, str]) -> None:
    kept = {name: value for name, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(name)}
    os.environ.clear()
    # After `pip install --user`, Python would look for us under the new HOME.
    os.environ.update(kept | folders, PYTHONUSERBASE=site.getuserbase())


def _leave(number: int, _frame: object) -> None:
    _ignore_signals()
    sys.exit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _kill_everything(tag: str, root: Path) -> None:
    # Without the tag on us, a child that we did not start is spared: the `tee` of `> >(tee log)`.
    tree.claim_descendants(secrets.token_hex(6))
    # Each keeper has swapped the tag for its run's id, which names its folder.
    runs = root / Path(paths.state_dir()).name / "runs"
    while tree.signal_run(tag, signal.SIGKILL) + sum(
        tree.signal_run(folder.name, signal.SIGKILL) for folder in runs.glob("*")
    ):
        time.sleep(0.01)
