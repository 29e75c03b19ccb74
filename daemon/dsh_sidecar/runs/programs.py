"""Runs a short-lived program, such as git."""

import os
import signal
import subprocess
from collections.abc import Mapping

import anyio

from dsh_sidecar.keeper import tree


async def output_of(argv: list[str], *, cwd: str, env: Mapping[str, str], stdin: bytes = b"") -> str | None:
    """Its stdout, or None if it failed. Its process group ends with it, or when the call is cancelled."""
    # Files in memory and a pidfd, because uvloop would fork the whole daemon and give the child sockets.
    with open(os.memfd_create("in"), "w+b") as given, open(os.memfd_create("out"), "w+b") as printed:
        given.write(stdin)
        given.seek(0)
        try:
            process = subprocess.Popen(  # noqa: ASYNC220 - it returns at once
                argv,
                cwd=cwd,
                env=env,
                stdin=given,
                stdout=printed,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, ValueError):
            return None
        try:
            await wait_exited(process.pid)
        finally:
            # It is not reaped yet, so its group's id cannot have been reused.
            tree.send(-process.pid, signal.SIGKILL)
            with anyio.CancelScope(shield=True):
                await wait_exited(process.pid)
            process.wait()
        printed.seek(0)
        return printed.read().decode(errors="replace") if process.returncode == 0 else None


async def wait_exited(child: int) -> None:
    pidfd = os.pidfd_open(child)
    try:
        await anyio.wait_readable(pidfd)
    finally:
        os.close(pidfd)
