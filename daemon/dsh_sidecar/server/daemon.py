"""Puts the daemon together, and takes it apart again. Runs outlive both."""

import logging
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from dsh_sidecar import __version__, paths
from dsh_sidecar.bridge.service import open_bridge
from dsh_sidecar.orchestration.service import open_routing
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Endpoint
from dsh_sidecar.runs.supervisor import open_supervisor
from dsh_sidecar.server import dsh_methods, run_methods, sage_methods
from dsh_sidecar.server.listener import Listener, hold_lock
from dsh_sidecar.server.systemd import report_to_systemd
from dsh_sidecar.settings.files import load_config
from dsh_sidecar.store.database import Database, open_database

log = logging.getLogger(__name__)


async def serve(inherited: socket.socket | None, on_ready: Callable[[], None]) -> None:
    """Serves until SIGTERM or SIGINT."""
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
        hold_lock() as lock,
        closing(Listener(lock, inherited)) as listener,
    ):
        async with anyio.create_task_group() as tasks:
            await tasks.start(_serve_while_sound, listener)
            on_ready()
            async with report_to_systemd():
                await _wait_for_stop(signals, listener)
            tasks.cancel_scope.cancel()
    log.info("daemon.stopped")


async def _wait_for_stop(signals: AsyncIterator[signal.Signals], listener: Listener) -> None:
    async for number in signals:
        if number != signal.SIGHUP:
            return
        # A client found the lock held and no socket.
        try:
            listener.restore()
        except SidecarError as error:
            log.error("socket.not_restored", extra={"cause": error.message})


async def _serve_while_sound(listener: Listener, *, task_status: TaskStatus[None]) -> None:
    """Starts over, on a rebuilt database, whenever a query finds damage."""
    is_damaged = False
    ready = [task_status.started]
    while True:
        async with open_database(Path(paths.state_dir(), "sidecar.db"), known_damaged=is_damaged) as database:
            try:
                async with _open_endpoints(database) as endpoints, anyio.create_task_group() as tasks:
                    tasks.start_soon(listener.serve, endpoints)
                    log.info("daemon.ready", extra={"version": __version__, "socket": listener.path})
                    if ready:
                        ready.pop()()
                    await database.found_damaged.wait()
                    tasks.cancel_scope.cancel()
            except* SidecarError:
                if not database.found_damaged.is_set():
                    raise
        is_damaged = True


@asynccontextmanager
async def _open_endpoints(database: Database) -> AsyncIterator[dict[str, Endpoint]]:
    async with (
        open_supervisor(database, load_config()) as supervisor,
        open_routing(database, supervisor) as routing,
        open_bridge(database, supervisor, routing) as bridge,
    ):
        await supervisor.reattach()
        routing.orchestrations.resume()
        endpoints = [
            *run_methods.endpoints(supervisor),
            *sage_methods.endpoints(routing),
            *dsh_methods.endpoints(bridge),
        ]
        yield {endpoint.method.name: endpoint for endpoint in endpoints}
