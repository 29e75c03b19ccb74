"""Reads and writes runs' records, in the database and in their folders. The folders can rebuild the database."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import aiosqlite
import msgspec

from dsh_sidecar.baro.verdict import is_completed, stop_reason
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Attempt
from dsh_sidecar.runs.folder import COURSE, REQUEST, RESULT, Folder
from dsh_sidecar.runs.lifecycle import Course, Turn, Working
from dsh_sidecar.runs.records import Request, Result, read_request
from dsh_sidecar.store import history
from dsh_sidecar.store import runs as table
from dsh_sidecar.store.database import Database

_BATCH = 2000
_encode = msgspec.json.encode


class FinishedRun(NamedTuple):
    request: Request
    result: Result


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database
        # Runs that have finished, though the disk has not yet taken their results.
        self.unsaved: set[str] = set()
        self._runs = Folder(f"{database.path.parent}/runs")

    def folder(self, run_id: str) -> Folder:
        return self._runs.child(run_id)

    def request_of(self, row: table.Row) -> Request:
        try:
            return read_request(row.request)
        except ValueError as error:
            raise self.database.damaged(error) from error

    def course_of(self, row: table.Row, request: Request) -> Course:
        if row.course:
            return self.database.decode(row.course, Course)
        lane = request.lanes[0].name
        return Course(
            Working(Turn(1, lane, f"{lane} was chosen when it was submitted.", 0, request.created_at), None)
        )

    def finished(self, row: table.Row) -> FinishedRun | None:
        return (
            FinishedRun(self.request_of(row), self.database.decode(row.result, Result))
            if row.result
            else None
        )

    async def find_finished(self, prefix: str) -> FinishedRun:
        row = await table.find(self.database, prefix)
        if run := self.finished(row):
            return run
        if row.run_id in self.unsaved:
            raise SidecarError(
                "STORE_UNAVAILABLE",
                f"Run {row.run_id} has finished, but could not be stored yet. Free some disk space, and try again.",
            )
        raise SidecarError(
            "RUN_NOT_FINISHED", f"Run {row.run_id} has not finished. Wait for it, or cancel it."
        )

    async def insert(self, tx: aiosqlite.Connection, request: Request) -> None:
        await table.insert(
            tx, request.run_id, request.request_id, request.cwd, request.created_at, _encode(request)
        )

    async def save_course(self, tx: aiosqlite.Connection, request: Request, course: Course) -> None:
        self.folder(request.run_id).keep(COURSE, course)
        await table.save_course(tx, request.run_id, _encode(course))

    async def save_result(self, tx: aiosqlite.Connection, run: FinishedRun) -> None:
        run_id, folder = run.request.run_id, self.folder(run.request.run_id)
        if folder.keep(RESULT, run.result):
            folder.tidy()
        await table.save_result(tx, run_id, _encode(run.result), run.result.finished_at, folder.total_size())
        await self.index(tx, [run])

    async def index(self, tx: aiosqlite.Connection, runs: Sequence[tuple[Request, Result | None]]) -> None:
        await table.save_facts(tx, [_facts(*run) for run in runs])
        await history.save(
            tx, [row for request, result in runs if result for row in _spending(request, result)]
        )

    async def restore(self) -> None:
        """Fills in what the database lacks: all of it after damage, or what an earlier release did not store."""
        await history.restore(self.database)
        if await table.is_empty(self.database) and os.path.isdir(self._runs.path):
            await self._rebuild()
        while rows := await table.without_facts(self.database, _BATCH):
            async with self.database.transaction() as tx:
                await self.index(tx, [self.finished(row) or (self.request_of(row), None) for row in rows])

    async def _rebuild(self) -> None:
        requests = [request for name in os.listdir(self._runs.path) if (request := self._request_in(name))]
        async with self.database.transaction() as tx:
            for request in sorted(requests, key=lambda request: request.created_at):
                folder = self.folder(request.run_id)
                await self.insert(tx, request)
                if result := folder.load(RESULT, Result):
                    await table.save_result(
                        tx, request.run_id, _encode(result), result.finished_at, folder.total_size()
                    )
                elif (course := folder.load(COURSE, Course)) or not request.repository:
                    await table.save_course(tx, request.run_id, _encode(course) if course else None)

    def _request_in(self, name: str) -> Request | None:
        try:
            request = read_request(self.folder(name).read(REQUEST))
        except ValueError:
            return None
        # A folder under another name is somebody's copy.
        return request if request.run_id == name else None


def _facts(request: Request, result: Result | None) -> table.Facts:
    # Format 1 kept no account of what was followed up.
    has_failed = (
        result and not result.outcome and stop_reason(result.classification) in ("error", "max-tokens")
    )
    return table.Facts(
        at=result.finished_at if result else request.created_at,
        is_finished=result is not None,
        is_failed=bool(result and has_failed and not result.followed_by and not result.reviewed_at),
        review=result.review if result else None,
        settled_at=result.reviewed_at or result.finished_at
        if result and result.review != "pending"
        else None,
        session_id=request.origin.session_id,
        repository=request.project,
        cwd=request.cwd,
        words=(
            request.goal if request.label in request.goal else f"{request.label}\n{request.goal}"
        ).casefold(),
        run_id=request.run_id,
    )


def _spending(request: Request, result: Result) -> list[history.Spending]:
    attempts = [(each.shown, each.usage) for each in result.trail.attempts]
    if result.outcome and result.started_at:
        attempts = [
            (Attempt(request.lanes[0].name, "", None, result.usage.cost_usd, "reported"), result.usage)
        ]
    day = f"{datetime.fromtimestamp(result.finished_at / 1000):%Y-%m-%d}"
    rows = {
        lane: history.Spending(request.run_id, lane, request.project, day, result.finished_at)
        for lane in [attempt.lane for attempt, _ in attempts] or [""]
    }
    for attempt, usage in attempts:
        row = rows[attempt.lane]
        if attempt.cost_usd is None:
            # An attempt that never reached a model cost nothing.
            row.lacks_cost |= bool(
                usage.input_tokens or usage.output_tokens or (result.stories and not attempt.provider_fault)
            )
        elif attempt.cost_source == "priced":
            row.priced_usd += attempt.cost_usd
        else:
            row.reported_usd += attempt.cost_usd
    last = rows[attempts[-1][0].lane if attempts else ""]
    last.is_last, last.run_lacks_cost = 1, int(any(row.lacks_cost for row in rows.values()))
    last.solved = int(is_completed(result.classification) and not result.was_wrong)
    last.landed = int(result.review == "landed")
    return list(rows.values())
