"""Runs a short-lived program, such as git.

uvloop would fork the whole daemon and give the child sockets for pipes, so this uses Popen. It uses
no pidfd or memfd, which Pythons built for an old glibc lack, as conda's are.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping
from typing import IO

import anyio

from dsh_sidecar.keeper import tree

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.2


async def output_of(argv: list[str], *, cwd: str, env: Mapping[str, str], stdin: bytes = b"") -> str | None:
    """Its stdout, or None if it failed. Its process group ends with it, or when the call is cancelled."""
    try:
        process = subprocess.Popen(  # noqa: ASYNC220 - it returns at once
            argv,
            bufsize=0,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError):
        return None
    assert process.stdin
    assert process.stdout
    with process:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_feed, process.stdin, stdin)
                printed = await _read_all(process.stdout)
                await wait_exited(process.pid)
                tasks.cancel_scope.cancel()
        finally:
            # It is not reaped yet, so its group's id cannot have been reused.
            tree.send(-process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await wait_exited(process.pid)
    return printed.decode(errors="replace") if process.returncode == 0 else None


async def wait_exited(child: int) -> None:
    """For a child that has closed its output or been killed, and so is a moment from exiting."""
    pause = _FIRST_PAUSE
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):  # noqa: ASYNC222 - WNOHANG
        await anyio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)


async def _feed(pipe: IO[bytes], data: bytes) -> None:
    os.set_blocking(pipe.fileno(), False)
    with pipe, contextlib.suppress(BrokenPipeError):
        while data:
            await anyio.wait_writable(pipe)
            data = data[os.write(pipe.fileno(), data) :]


async def _read_all(pipe: IO[bytes]) -> bytes:
    pieces: list[bytes] = []
    while not pieces or pieces[-1]:
        await anyio.wait_readable(pipe)
        pieces.append(os.read(pipe.fileno(), 65536))
    return b"".join(pieces)
