"""The throttled feed behind `run.changed` and the panel."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Self
from weakref import WeakSet

import anyio

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run, RunsChanged
from dsh_sidecar.throttle import Throttle

KEPT_FINISHED = 5
_MAX_UNREAD = 2500

# A view is built only when somebody is about to see it.
View = Callable[[], Run]


class Watcher:
    """One reader's place in the feed. Changes merge while it is slow, so the newest state wins."""

    def __init__(self, feed: "Feed", run_id: str | None) -> None:
        self._feed = feed
        self._run_id = run_id
        self._unread: dict[str, View] = {}
        self._has_unread = anyio.Event()
        self._is_too_far_behind = False
        self.snapshot = feed.runs(run_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._feed.watchers.discard(self)

    def wake(self) -> None:
        if self._run_id is None:
            self._has_unread.set()

    def note(self, run_id: str, view: View) -> None:
        if self._run_id in (None, run_id):
            self._is_too_far_behind |= len(self._unread) >= _MAX_UNREAD
            if not self._is_too_far_behind:
                self._unread[run_id] = view
            self._has_unread.set()

    async def __aiter__(self) -> AsyncIterator[RunsChanged]:
        throttle = Throttle(has_just_read=any(run.state != "finished" for run in self.snapshot))
        while True:
            await throttle.wait(self._has_unread)
            if self._is_too_far_behind:
                raise SidecarError("CLIENT_GONE", "The watcher stopped reading the feed.")
            unread, self._unread, self._has_unread = self._unread, {}, anyio.Event()
            yield RunsChanged([view() for view in unread.values()], self._feed.ids())


class Feed:
    """Holds the live runs and the newest finished ones."""

    def __init__(self) -> None:
        self._live: dict[str, View] = {}
        self._finished: deque[Run] = deque(maxlen=KEPT_FINISHED)
        self.watchers: WeakSet[Watcher] = WeakSet()

    def changed(self, run_id: str, view: View) -> None:
        self._live[run_id] = view
        self._tell(run_id, view)

    def finished(self, run: Run) -> None:
        self._live.pop(run.run_id, None)
        self._finished.append(run)
        self._tell(run.run_id, lambda: run)

    def amended(self, run: Run) -> None:
        """A finished run's review has changed. One that has left the feed is told, but does not come back."""
        self._finished = deque(
            (run if each.run_id == run.run_id else each for each in self._finished), KEPT_FINISHED
        )
        self._tell(run.run_id, lambda: run)

    def nudge(self) -> None:
        """Something beside the runs has changed, such as a lane's pause."""
        for watcher in self.watchers:
            watcher.wake()

    def forget(self, run_ids: list[str]) -> None:
        self._finished = deque((run for run in self._finished if run.run_id not in run_ids), KEPT_FINISHED)

    def ids(self) -> list[str]:
        return [*reversed(self._live), *(run.run_id for run in reversed(self._finished))]

    def runs(self, only: str | None = None) -> list[Run]:
        live = [view() for run_id, view in reversed(self._live.items()) if only in (None, run_id)]
        return live + [run for run in reversed(self._finished) if only in (None, run.run_id)]

    def watch(self, run_id: str | None = None) -> Watcher:
        """Changes count from now. Leaving the watcher's `with` block ends it, and so does dropping it."""
        watcher = Watcher(self, run_id)
        self.watchers.add(watcher)
        return watcher

    def _tell(self, run_id: str, view: View) -> None:
        for watcher in self.watchers:
            watcher.note(run_id, view)
