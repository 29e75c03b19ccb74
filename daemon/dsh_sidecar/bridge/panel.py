"""The panel's document, sent whole at most once a second however much is changing."""

from contextlib import aclosing

import anyio
from msgspec.structs import replace

from dsh_sidecar.bridge.shared import Shared
from dsh_sidecar.protocol.dsh import DSH_PANEL, DaemonState, Panel
from dsh_sidecar.protocol.orchestration import Orchestration
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.throttle import Throttle

# On dsh 0.1 each document rewrites the user's settings file, so it is kept small.
_MILESTONES_SHOWN = 30


async def publish_panel(caller: Caller, shared: Shared) -> None:
    feed = shared.supervisor.feed
    orchestrations: list[Orchestration] = []
    changed = anyio.Event()

    async def watch_runs() -> None:
        with feed.watch() as watcher:
            async for _ in watcher:
                changed.set()

    async def watch_orchestrations() -> None:
        nonlocal orchestrations
        async with aclosing(shared.routing.orchestrations.watch()) as lists:
            async for newest in lists:
                orchestrations = newest
                changed.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch_runs)
        tasks.start_soon(watch_orchestrations)
        throttle = Throttle()
        while True:
            await throttle.wait(changed)
            changed = anyio.Event()
            # Read now, and not when the feed spoke, so that the two throttles do not add up.
            runs = [replace(run, milestones=run.milestones[-_MILESTONES_SHOWN:]) for run in feed.runs()]
            await caller.notify(DSH_PANEL, Panel(DaemonState(), runs, orchestrations))
