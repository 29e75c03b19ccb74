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
from dsh_sidecar.lanes.service import load_lanes
from dsh_sidecar.learning.lanes import LaneLearning
from dsh_sidecar.learning.learners import open_learning
from dsh_sidecar.orchestration.service import open_routing
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Endpoint
from dsh_sidecar.runs.service import open_runs
from dsh_sidecar.runs.vault import Vault, open_vault
from dsh_sidecar.server import dsh_methods, run_methods, sage_methods
from dsh_sidecar.server.listener import Listener, hold_lock
from dsh_sidecar.server.systemd import report_to_systemd
from dsh_sidecar.store.database import Database, open_database

log = logging.getLogger(__name__)


async def serve(inherited: socket.socket | None, on_ready: Callable[[], None]) -> None:
    """Serves until SIGTERM or SIGINT."""
    with (
        anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
        hold_lock() as lock,
        closing(Listener(lock, inherited)) as listener,
    ):
        async with open_vault(paths.state_dir()) as vault:
            async with anyio.create_task_group() as tasks:
                await tasks.start(_serve_while_sound, listener, vault)
                on_ready()
                async with report_to_systemd():
                    await _wait_for_stop(signals, listener)
                tasks.cancel_scope.cancel()
            # Only a stop that was asked for gets here. After any other end, the standby starts a new daemon.
            vault.rest()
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


async def _serve_while_sound(listener: Listener, vault: Vault, *, task_status: TaskStatus[None]) -> None:
    """Starts over, on a rebuilt database, whenever a query finds damage."""
    is_damaged = False
    ready = [task_status.started]
    while True:
        has_served = False
        async with open_database(Path(paths.state_dir(), "sidecar.db"), known_damaged=is_damaged) as database:
            try:
                async with _open_endpoints(database, vault) as endpoints, anyio.create_task_group() as tasks:
                    tasks.start_soon(listener.serve, endpoints)
                    log.info("daemon.ready", extra={"version": __version__, "socket": listener.path})
                    has_served = True
                    if ready:
                        ready.pop()()
                    await database.found_damaged.wait()
                    tasks.cancel_scope.cancel()
            except* SidecarError:
                # Damage that a rebuild did not mend would only be found again.
                if not database.found_damaged.is_set() or (is_damaged and not has_served):
                    raise
        is_damaged = True


@asynccontextmanager
async def _open_endpoints(database: Database, vault: Vault) -> AsyncIterator[dict[str, Endpoint]]:
    learning = await open_learning(database)
    lanes = await load_lanes(database, LaneLearning(learning))
    async with (
        open_runs(database, lanes, vault) as runs,
        open_routing(learning, lanes.pauses, runs) as routing,
        open_bridge(database, runs, routing) as bridge,
    ):
        endpoints = [
            *run_methods.endpoints(runs, database),
            *sage_methods.endpoints(routing),
            *dsh_methods.endpoints(bridge),
        ]
        yield {endpoint.method.name: endpoint for endpoint in endpoints}
