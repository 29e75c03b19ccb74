"""Where the demo plays: one scratch folder that holds a home, a repository and a daemon's files."""

import os
import re
import secrets
import shlex
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from dsh_sidecar import paths
from dsh_sidecar.keeper import tree
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.testing.baro import SimulatedBaro

T = TypeVar("T")

# No credential, proxy or git setting of the user's comes along.
_KEPT_VARIABLES = re.compile(r"PATH|TZ|LANG|LC_\w+|TERM|COLORTERM|(NO|FORCE)_COLOR|COLUMNS|LINES|PYTHON\w+")
_FOLDERS = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR")
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE = 120


class Stage:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.repository = root / "shop"
        self.baro = SimulatedBaro(root / "bin")

    def furnish(self, config: str, files: dict[str, str]) -> None:
        Path(paths.config_file()).parent.mkdir(parents=True)
        Path(paths.config_file()).write_text(config)
        (self.root / ".gitconfig").write_text("[user]\nname = Demo\nemail = demo@example.invalid\n")
        self.repository.mkdir()
        for name, text in files.items():
            (self.repository / name).write_text(text)
        for words in ("init", "--initial-branch=main"), ("add", "."), ("commit", "--message=Open the shop"):
            self.run("git", *words)

    def run(self, *words: str, is_shown: bool = False) -> str:
        """Its output, unless that `is_shown`."""
        program = [sys.executable, "-P", "-m", "dsh_sidecar"] if words[0] == "dsh-sidecar" else words[:1]
        done = subprocess.run(
            [*program, *words[1:]], cwd=self.repository, capture_output=not is_shown, text=True
        )
        if done.returncode in (128 + signal.SIGPIPE, -signal.SIGPIPE):
            raise BrokenPipeError
        if done.returncode:
            raise SidecarError("DEMO_FAILED", f"`{shlex.join(words)}` failed. {done.stderr or ''}".strip())
        return done.stdout or ""


@contextmanager
def open_stage() -> Iterator[Stage]:
    """Moves this process into the stage for good. However it ends, no process or file is left."""
    if not shutil.which("git"):
        raise SidecarError("DEMO_FAILED", "The demo needs git, which is not on PATH. Install it.")
    # A child that we did not start is spared: the `tee` of `> >(tee log)`.
    inherited = _children()
    tree.claim_descendants(secrets.token_hex(6))
    # Held until there is a `finally` to clean up after them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    for number in _ENDING_SIGNALS:
        signal.signal(number, _leave)
    root = Path(tempfile.mkdtemp(prefix="sidecar-demo-"))
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
        stage = Stage(root)
        _enter_environment(stage)
        yield stage
    finally:
        _ignore_signals()
        # The orphans of each become our children in turn, whatever session they are in.
        while children := _children() - inherited:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        shutil.rmtree(root)


def wait_for(condition: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + _PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SidecarError("DEMO_FAILED", f"Waited {_PATIENCE} s for {what}. Try `dsh-sidecar doctor`.")
        time.sleep(0.05)
    return value


def _enter_environment(stage: Stage) -> None:
    kept = {name: value for name, value in os.environ.items() if _KEPT_VARIABLES.fullmatch(name)}
    # After `pip install --user`, Python would look for us under the new HOME.
    kept |= {
        "PYTHONUSERBASE": site.getuserbase(),
        "PATH": f"{stage.baro.folder}:{kept.get('PATH', os.defpath)}",
    }
    os.environ.clear()
    os.environ.update(kept | dict.fromkeys(_FOLDERS, str(stage.root)), GIT_PAGER="")


def _leave(number: int, _frame: object) -> None:
    _ignore_signals()
    sys.exit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _children() -> set[int]:
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(stat.parent.name))
    return found
