"""The daemon's end of one keeper: starting it or finding it again, commanding it, seeing it go."""

import marshal
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import anyio

import dsh_sidecar
from dsh_sidecar.baro.events import ESSENTIAL_MARKS
from dsh_sidecar.keeper import contract, tree
from dsh_sidecar.programs import wait_exited
from dsh_sidecar.runs.folder import RunFolder
from dsh_sidecar.runs.request import Launch, Request

# Without `site`, Python starts in half the time and memory, but must be told where we are.
_BOOT = "import sys; sys.path.append(sys.argv[1]); from dsh_sidecar.keeper.main import main; main()"
_IMPORT_ROOT = os.path.dirname(os.path.dirname(dsh_sidecar.__file__))
_SWEEP_ROUNDS, _SWEEP_PAUSE = 200, 0.02


class KeeperLink:
    def __init__(self, folder: RunFolder, child: subprocess.Popen[bytes] | None = None) -> None:
        self._folder = folder
        self._child = child
        self._wake: int | None = None
        with suppress(FileNotFoundError):
            self._wake = os.open(folder.file(contract.WAKE), os.O_RDONLY | os.O_NONBLOCK)

    def is_alive(self) -> bool:
        """Also consumes the wake-ups so far, so look at the run's files after this call, not before."""
        try:
            while self._wake is not None and os.read(self._wake, 65536):
                pass
        except BlockingIOError:
            return True
        return False

    async def wait_for_news(self) -> None:
        if self._wake is not None:
            await anyio.wait_readable(self._wake)

    def send(self, *words: bytes) -> bool:
        """False if the keeper is gone or has stopped reading."""
        # The first newline ends any command that a dying daemon left half written.
        line = b"\n" + b" ".join(words) + b"\n"
        try:
            with open(
                os.open(self._folder.file(contract.CONTROL), os.O_WRONLY | os.O_NONBLOCK), "wb", 0
            ) as fifo:
                return fifo.write(line) == len(line)
        except OSError:
            return False

    async def reap(self) -> None:
        if self._child and self._child.returncode is None:
            await wait_exited(self._child.pid)
            self._child.wait()

    def close(self) -> None:
        if self._wake is not None:
            os.close(self._wake)
            self._wake = None


def start_keeper(folder: RunFolder, request: Request, launch: Launch, *, output_cap: int) -> KeeperLink:
    """The keeper is born holding its FIFOs, so there is no moment at which it lives and cannot be found."""
    with ExitStack() as stack:
        fds = {}
        for name in (contract.WAKE, contract.CONTROL, contract.STREAM, contract.STDERR):
            if name in (contract.WAKE, contract.CONTROL):
                os.mkfifo(folder.file(name), 0o600)
            fds[name] = os.open(
                folder.file(name), os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o600
            )
            stack.callback(os.close, fds[name])
        orders = {
            "runId": request.run_id,
            "folder": folder.path,
            "fds": fds,
            "argv": launch.argv,
            "env": launch.env,
            "credentials": launch.credentials,
            "cwd": request.start.cwd,
            "graceMs": request.start.dispose_grace_ms,
            "timeoutMs": request.start.timeout_ms,
            "cap": output_cap,
            "essentialMarks": ESSENTIAL_MARKS,
        }
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, _IMPORT_ROOT, request.run_id],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=fds[contract.STDERR],
            pass_fds=list(fds.values()),
            cwd="/",
            # Without it, glibc gives back and faults in its heap again for every block of output.
            env={"MALLOC_TRIM_THRESHOLD_": "524288"},
            start_new_session=True,
        )
    assert child.stdin
    with child.stdin as pipe:
        pipe.write(marshal.dumps(orders))
    return KeeperLink(folder, child)


async def kill_strays(run_id: str) -> None:
    """Ends what is left of a run whose keeper could not."""
    for _ in range(_SWEEP_ROUNDS):
        if not tree.signal_run(run_id, signal.SIGKILL):
            return
        await anyio.sleep(_SWEEP_PAUSE)
