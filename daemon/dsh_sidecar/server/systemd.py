"""The daemon's side of socket activation and of sd_notify(3). Without systemd, both do nothing."""

import functools
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

_FIRST_PASSED_DESCRIPTOR = 3

log = logging.getLogger(__name__)


@functools.cache
def _handover() -> dict[str, str]:
    """Takes all of systemd's variables out of the environment at once, so that no child sees any."""
    names = [name for name in os.environ if name.startswith(("NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_"))]
    return {name: os.environ.pop(name) for name in names}


def inherited_listener() -> socket.socket | None:
    """The listening socket that systemd passed, if any. Call it once, before any child is started."""
    handover = _handover()
    if handover.get("LISTEN_PID") != str(os.getpid()) or handover.get("LISTEN_FDS", "0") == "0":
        return None
    listener = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
    listener.set_inheritable(False)
    return listener


@asynccontextmanager
async def report_to_systemd() -> AsyncIterator[None]:
    """Says that the daemon is ready, then that it is alive, and on the way out that it is stopping."""
    _notify("READY=1")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_feed_watchdog)
        try:
            yield
        finally:
            _notify("STOPPING=1")
            tasks.cancel_scope.cancel()


async def _feed_watchdog() -> None:
    """A task and not a thread, because a stuck event loop is what the watchdog is there to catch."""
    handover = _handover()
    ours = str(os.getpid())
    if "WATCHDOG_USEC" not in handover or handover.get("WATCHDOG_PID", ours) != ours:
        return
    half_period = int(handover["WATCHDOG_USEC"]) / 2e6
    while True:
        _notify("WATCHDOG=1")
        await anyio.sleep(half_period)


def _notify(state: str) -> None:
    address = _handover().get("NOTIFY_SOCKET")
    if not address:
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            # A leading @ stands for the abstract namespace.
            sender.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
    except OSError as error:
        # If systemd needed the message it will restart us; until then there are runs to look after.
        log.warning("could not send %s to systemd at %s: %s", state, address, error)
