"""One program under a keeper, from the daemon's end: starting it or finding it again, commanding it, seeing it go."""

import marshal
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Literal

import anyio
from anyio import to_thread

import dsh_sidecar
from dsh_sidecar.baro.events import ESSENTIAL_MARKS
from dsh_sidecar.baro.verdict import StopCause
from dsh_sidecar.keeper import contract, tree
from dsh_sidecar.programs import wait_exited
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.runs.folder import Folder
from dsh_sidecar.runs.obstacles import require_installation
from dsh_sidecar.scopes import in_own_scope
from dsh_sidecar.stored import Stored

_IMPORT_ROOT = os.path.dirname(os.path.dirname(dsh_sidecar.__file__))
_SWEEP_ROUNDS, _SWEEP_PAUSE = 200, 0.02
_TAIL_BYTES = 8 * 1024


class KeeperStatus(Stored):
    """`stop_offset` is the length of the stream when the stop began. The disk first filled at `full_at`."""

    started_at: int | None = None
    stop_cause: StopCause | None = None
    stop_offset: int | None = None
    ended_at: int | None = None
    exit_code: int | None = None
    active_ms: int | None = None
    dropped_lines: int = 0
    full_at: int | None = None

    @property
    def stopped(self) -> StopCause | None:
        """Once the keeper is gone. One that left no exit record was killed, or went with the machine."""
        return self.stop_cause or (None if self.ended_at else "interrupted")


@dataclass(repr=False, kw_only=True)
class Orders:
    """What only the keeper may hold. `submitter` has the program's whole environment."""

    argv: list[str]
    cwd: str
    submitter: Submitter
    masking: object
    grace_ms: int
    timeout_ms: int | None
    output_cap: int = 0
    is_baro: bool = False
    max_cost_usd: float | None = None
    prices: tuple[float, float] | None = None


class Job:
    def __init__(self, run_id: str, folder: Folder) -> None:
        self.folder = folder
        self._run_id = run_id
        self._child: subprocess.Popen[bytes] | None = None
        self._wake: int | None = None
        self._listen()

    def status(self) -> KeeperStatus:
        return keeper_status(self.folder)

    def stderr_tail(self) -> str:
        """For `setup` and `check`, this is all their output."""
        return self.folder.tail(contract.STDERR, _TAIL_BYTES)

    def exists(self) -> bool:
        """A keeper writes its status before it starts anything, so without one it is safe to start another."""
        return self.is_alive() or os.path.exists(self.folder.file(contract.STATUS))

    def is_alive(self) -> bool:
        """Also consumes the wake-ups so far, so look at the job's files after this call, not before."""
        try:
            while self._wake is not None and os.read(self._wake, 65536):
                pass
        except BlockingIOError:
            return True
        return False

    async def start(self, orders: Orders) -> None:
        """The keeper is born holding its FIFOs, so there is no moment at which it lives and cannot be found."""
        require_installation()
        # Without the last, glibc gives back and faults in its heap again for every block of output.
        env = {"XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR", ""), "MALLOC_TRIM_THRESHOLD_": "524288"}
        argv = await to_thread.run_sync(in_own_scope, small_python("main", self._run_id), self._run_id, env)
        self.folder.create()
        with ExitStack() as stack:
            fds = {}
            for name in (contract.WAKE, contract.CONTROL, contract.STREAM, contract.STDERR):
                if name in (contract.WAKE, contract.CONTROL):
                    with suppress(FileExistsError):
                        os.mkfifo(self.folder.file(name), 0o600)
                flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK
                fds[name] = os.open(self.folder.file(name), flags, 0o600)
                stack.callback(os.close, fds[name])
            self._child = subprocess.Popen(  # noqa: ASYNC220 - it returns at once
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=fds[contract.STDERR],
                pass_fds=list(fds.values()),
                cwd="/",
                env=env,
                start_new_session=True,
            )
        self._listen()
        assert self._child.stdin
        with self._child.stdin as pipe:
            pipe.write(marshal.dumps(self._in_full(orders, fds)))

    def send(self, *words: bytes) -> bool:
        """False if the keeper is gone or has stopped reading."""
        # The first newline ends any command that a dying daemon left half written.
        line = b"\n" + b" ".join(words) + b"\n"
        try:
            with open(
                os.open(self.folder.file(contract.CONTROL), os.O_WRONLY | os.O_NONBLOCK), "wb", 0
            ) as fifo:
                return fifo.write(line) == len(line)
        except OSError:
            return False

    def go(self) -> None:
        self.send(contract.GO)

    def stop(self, cause: StopCause) -> None:
        self.send(contract.STOP, cause.encode())

    async def wait_for_news(self) -> None:
        if self._wake is not None:
            await anyio.wait_readable(self._wake)

    async def wait(self) -> KeeperStatus:
        """Returns when the keeper and all its processes are gone."""
        while self.is_alive():
            await self.wait_for_news()
        status = self.status()
        if status.ended_at is None:
            await kill_strays(self._run_id)
        await reap(self._child)
        self.close()
        return status

    async def end(self) -> None:
        if self.is_alive():
            self.stop("cancelled")
            await self.wait()
        self.close()

    async def clear(self) -> None:
        """Makes way for another in the same folder."""
        await self.end()
        self.folder.remove()

    def close(self) -> None:
        if self._wake is not None:
            os.close(self._wake)
            self._wake = None

    def _listen(self) -> None:
        self.close()
        with suppress(FileNotFoundError, NotADirectoryError):
            self._wake = os.open(self.folder.file(contract.WAKE), os.O_RDONLY | os.O_NONBLOCK)

    def _in_full(self, orders: Orders, fds: dict[str, int]) -> dict[str, object]:
        return {
            "runId": self._run_id,
            "folder": self.folder.path,
            "fds": fds,
            "argv": orders.argv,
            "cwd": orders.cwd,
            "env": orders.submitter.env,
            "umask": orders.submitter.umask,
            "nice": orders.submitter.nice,
            "limits": orders.submitter.limits,
            "masking": orders.masking,
            "isBaro": orders.is_baro,
            "graceMs": orders.grace_ms,
            "timeoutMs": orders.timeout_ms,
            "maxCostUsd": orders.max_cost_usd,
            "prices": orders.prices,
            "cap": orders.output_cap,
            "essentialMarks": ESSENTIAL_MARKS,
        }


def keeper_status(folder: Folder) -> KeeperStatus:
    return folder.load(contract.STATUS, KeeperStatus) or KeeperStatus()


def small_python(module: Literal["main", "standby"], *args: str) -> list[str]:
    """Without `site`, Python starts in half the time and memory, but must be told where we are."""
    boot = f"import sys; sys.path.append(sys.argv[1]); from dsh_sidecar.keeper.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-X", "utf8", "-c", boot, _IMPORT_ROOT, *args]


async def reap(child: subprocess.Popen[bytes] | None) -> None:
    if child and child.returncode is None:
        await wait_exited(child.pid)
        child.wait()


async def kill_strays(run_id: str) -> None:
    """Ends what is left of a run whose keeper could not."""
    for _ in range(_SWEEP_ROUNDS):
        if not tree.signal_run(run_id, signal.SIGKILL):
            return
        await anyio.sleep(_SWEEP_PAUSE)
