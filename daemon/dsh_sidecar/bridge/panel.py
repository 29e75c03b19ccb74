"""The panel's document, sent whole at most once a second however much is changing."""

from contextlib import aclosing

import anyio
from msgspec.structs import replace

from dsh_sidecar.bridge.shared import Shared
from dsh_sidecar.protocol.dsh import DSH_PANEL, DaemonState, HeldLane, InboxCounts, Panel
from dsh_sidecar.protocol.orchestration import Orchestration
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.throttle import Throttle

_MILESTONES_SHOWN = 30


def for_a_card(run: Run) -> Run:
    """On dsh 0.1 each document rewrites the user's settings file, so the page fetches the rest on demand."""
    run = replace(run, goal="", withheld_env=[], milestones=run.milestones[-_MILESTONES_SHOWN:])
    if run.outcome is None:
        return run
    return replace(run, stories=[], milestones=[], outcome=replace(run.outcome, text="", files=[]))


class PanelPublisher:
    def __init__(self, caller: Caller, shared: Shared) -> None:
        self._caller = caller
        self._shared = shared
        self._changed = anyio.Event()
        self._orchestrations: list[Orchestration] = []
        self._finished: list[Run] = []
        self._is_inbox_stale = True
        self._unseen: set[str] = set()
        self._counts = InboxCounts(0, 0, 0)

    async def publish(self) -> None:
        self._shared.inbox.listeners.add(self._note_inbox_change)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch_runs)
                tasks.start_soon(self._watch_orchestrations)
                throttle = Throttle()
                while True:
                    await throttle.wait(self._changed)
                    self._changed = anyio.Event()
                    await self._caller.notify(DSH_PANEL, await self._document())
        finally:
            self._shared.inbox.listeners.discard(self._note_inbox_change)

    def _note_inbox_change(self) -> None:
        self._is_inbox_stale = True
        self._changed.set()

    async def _watch_runs(self) -> None:
        with self._shared.runs.feed.watch() as watcher:
            async for update in watcher:
                # With no run in it, the news is of runs that were removed, or of a lane.
                self._is_inbox_stale |= not update.runs or any(run.outcome for run in update.runs)
                self._changed.set()

    async def _watch_orchestrations(self) -> None:
        async with aclosing(self._shared.routing.orchestrations.watch()) as lists:
            async for newest in lists:
                self._orchestrations = newest
                self._changed.set()

    async def _document(self) -> Panel:
        inbox = self._shared.inbox
        # Read now, and not when the feed spoke, so that the two throttles do not add up.
        runs = [for_a_card(run) for run in self._shared.runs.feed.runs()]
        finished = [run for run in runs if run.outcome]
        if self._is_inbox_stale or finished != self._finished:
            self._is_inbox_stale, self._finished = False, finished
            unseen = await inbox.unseen_runs()
            self._unseen, self._counts = {run.run_id for run in unseen}, await inbox.counts(unseen)
        lanes = await self._shared.runs.lanes()
        return Panel(
            DaemonState(),
            runs,
            self._orchestrations,
            [run.run_id for run in finished if run.run_id in self._unseen]
            + inbox.unseen_routes(self._orchestrations),
            self._counts,
            [HeldLane(lane.name, lane.hold) for lane in lanes.lanes if lane.hold],
            lanes.is_paused,
        )
