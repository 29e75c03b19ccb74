"""The one way to run a short-lived program, such as git.

uvloop would fork the whole daemon and give the child sockets for pipes, so this uses Popen. It uses
no pidfd or memfd, which Pythons built for an old glibc lack, as conda's are.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import Container, Mapping, Sequence
from contextvars import ContextVar
from typing import IO, NamedTuple

import anyio

from dsh_sidecar.keeper import tree

# Of the user on whose behalf this task works. Files that git makes in their checkout get it.
UMASK: ContextVar[int] = ContextVar("umask", default=0o022)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.2
# Time for a program to remove its lock files.
_GRACE = 2
_STDERR_BYTES = 16_384
_CHUNK_BYTES = 65_536


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: str
    is_cut: bool

    @property
    def text(self) -> str:
        """Bytes that are not UTF-8 survive the way back to a path or an argument."""
        return os.fsdecode(self.stdout)


class ProgramError(Exception):
    """`code` is None if the program never started. `stderr` is the end of what it wrote there."""

    def __init__(self, program: str, code: int | None, stderr: str) -> None:
        super().__init__(stderr.strip() or f"{program} ended with status {code}")
        self.code = code
        self.stderr = stderr


async def run_program(
    argv: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    stdin: bytes = b"",
    ok: Container[int] = (0,),
    limit: int | None = None,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Raises ProgramError unless its status is `ok`. Past `limit` bytes of stdout it is stopped, as `is_cut`.

    It has no terminal to prompt on. Its process group ends with it, or when the call is cancelled.
    """
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(  # noqa: ASYNC220 - it returns at once
            argv,
            0,
            None,
            pipe,
            pipe,
            pipe,
            cwd=cwd,
            env=env,
            start_new_session=True,
            pass_fds=pass_fds,
            umask=UMASK.get(),
        )
    except (OSError, ValueError) as error:
        raise ProgramError(argv[0], None, f"{argv[0]} could not be started: {error}") from error
    assert process.stdin
    assert process.stdout
    assert process.stderr
    complaints = bytearray()
    with process:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_feed, process.stdin, stdin)
                tasks.start_soon(_keep_end, process.stderr, complaints)
                printed = await _read(process.stdout, limit)
                is_cut = limit is not None and len(printed) > limit
                if not is_cut:
                    await wait_exited(process.pid)
                tasks.cancel_scope.cancel()
        finally:
            await _end_group(process.pid)
        os.set_blocking(process.stderr.fileno(), False)
        complaints += process.stderr.read(_CHUNK_BYTES) or b""
    stderr = complaints[-_STDERR_BYTES:].decode(errors="replace")
    if process.returncode not in ok and not is_cut:
        raise ProgramError(argv[0], process.returncode, stderr)
    return Finished(process.returncode, printed, stderr, is_cut)


async def wait_exited(child: int) -> None:
    """For a child that has closed its output or been killed, and so is a moment from exiting."""
    pause = _FIRST_PAUSE
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):  # noqa: ASYNC222 - WNOHANG
        await anyio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


async def _end_group(leader: int) -> None:
    # The leader is not reaped yet, so its group's id cannot have been reused.
    tree.send(-leader, signal.SIGTERM)
    with anyio.move_on_after(_GRACE, shield=True):
        await wait_exited(leader)
    tree.send(-leader, signal.SIGKILL)
    with anyio.CancelScope(shield=True):
        await wait_exited(leader)


async def _feed(pipe: IO[bytes], data: bytes) -> None:
    os.set_blocking(pipe.fileno(), False)
    rest = memoryview(data)
    with pipe, contextlib.suppress(BrokenPipeError):
        while rest:
            await anyio.wait_writable(pipe)
            rest = rest[os.write(pipe.fileno(), rest) :]


async def _next_chunk(pipe: IO[bytes]) -> bytes:
    await anyio.wait_readable(pipe)
    return os.read(pipe.fileno(), _CHUNK_BYTES)


async def _read(pipe: IO[bytes], limit: int | None) -> bytes:
    printed = bytearray()
    while (limit is None or len(printed) <= limit) and (chunk := await _next_chunk(pipe)):
        printed += chunk
    return bytes(printed)


async def _keep_end(pipe: IO[bytes], end: bytearray) -> None:
    while chunk := await _next_chunk(pipe):
        end[:] = (end + chunk)[-_STDERR_BYTES:]
