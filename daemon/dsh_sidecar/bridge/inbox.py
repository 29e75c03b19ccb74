"""The finished work that still needs a person: failures that nobody has seen, and work to review."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.dsh import InboxCounts, InboxPage
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Orchestration
from dsh_sidecar.protocol.runs import ListRuns, Run
from dsh_sidecar.runs.service import Runs

# An older failure is history, and not news.
_NEWS_MS = 7 * 24 * 3600 * 1000
_MOST_FAILURES = 500
_MOST_DISMISSED = 2000


class Inbox:
    """`listeners` are called when a failure is dismissed."""

    def __init__(self, runs: Runs, file: Path) -> None:
        self._runs = runs
        self._file = file
        self._dismissed: list[str] = []
        self.listeners: set[Callable[[], None]] = set()
        # Without the file, the worst that happens is that a failure is shown again.
        with suppress(OSError, msgspec.DecodeError):
            self._dismissed = msgspec.json.decode(file.read_bytes(), type=list[str])

    async def unseen_runs(self) -> list[Run]:
        """A step of an orchestration is left out: a replan may make up for it, and if not, that is the news."""
        query = ListRuns(failed=True, since=now_ms() - _NEWS_MS, limit=_MOST_FAILURES, brief=True)
        dismissed = set(self._dismissed)
        failed = (await self._runs.list(query)).runs
        return [run for run in failed if run.run_id not in dismissed and not run.origin.route_id]

    def unseen_routes(self, orchestrations: list[Orchestration]) -> list[str]:
        return [
            each.route_id
            for each in orchestrations
            if each.status in ("failed", "replanned")
            and (each.finished_at or 0) > now_ms() - _NEWS_MS
            and each.route_id not in self._dismissed
        ]

    async def counts(self, unseen: list[Run]) -> InboxCounts:
        pending = (await self._runs.list(ListRuns(state="live", limit=1, brief=True))).pending_review
        return InboxCounts(len(unseen), pending - sum(run.review == "pending" for run in unseen), now_ms())

    async def page(self, limit: int) -> InboxPage:
        unseen = {run.run_id: run for run in await self.unseen_runs()}
        pending = (await self._runs.list(ListRuns(review="pending", limit=limit, brief=True))).runs
        listed = [*(unseen | {run.run_id: run for run in pending}).values()][:limit]
        return InboxPage(listed, [*unseen][:limit])

    def dismiss(self, ids: list[str]) -> None:
        dismissed = [*dict.fromkeys(self._dismissed + ids)][-_MOST_DISMISSED:]
        try:
            self._file.write_text(json.dumps(dismissed))
        except OSError as error:
            raise SidecarError(
                "STORE_UNAVAILABLE", f"Cannot write {self._file}: {error.strerror}. Check the disk."
            ) from error
        self._dismissed = dismissed
        for listener in self.listeners:
            listener()
