"""Waits for a time on the wall clock. The event loop's clock stands still while the machine sleeps."""

import os
import struct

import anyio

_CLOCK_REALTIME, _ABSOLUTE = 0, 1


async def wait_until(at_ms: int) -> None:
    import ctypes  # Python has timerfd only from 3.13, and a daemon with no paused lane needs none.

    libc = ctypes.CDLL(None, use_errno=True)
    timer = libc.timerfd_create(_CLOCK_REALTIME, os.O_CLOEXEC)
    if timer < 0:
        raise OSError(ctypes.get_errno(), "timerfd_create")
    try:
        seconds, ms = divmod(at_ms, 1000)
        libc.timerfd_settime(timer, _ABSOLUTE, struct.pack("4l", 0, 0, seconds, ms * 1_000_000), None)
        await anyio.wait_readable(timer)
    finally:
        os.close(timer)
