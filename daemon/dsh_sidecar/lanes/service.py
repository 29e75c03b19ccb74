"""What is known of the lanes while the daemon runs: their pauses, their record, and how long they take."""

from collections import deque

import aiosqlite

from dsh_sidecar.clock import now_ms
from dsh_sidecar.lanes.openings import lane_hold
from dsh_sidecar.lanes.pauses import WHOLE_QUEUE, Fault, Pauses, after_refusal
from dsh_sidecar.learning.attempts import EndedAttempt
from dsh_sidecar.learning.lanes import LaneLearning
from dsh_sidecar.protocol.lanes import LaneReport
from dsh_sidecar.store import history
from dsh_sidecar.store import lanes as table
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.lanes import Pause

_DURATIONS_COUNTED = 15


class Lanes:
    def __init__(
        self,
        database: Database,
        learning: LaneLearning,
        pauses: Pauses,
        durations: list[tuple[str, str, int]],
    ) -> None:
        self.learning = learning
        self.pauses = pauses
        self._database = database
        self._durations = deque(durations, table.KEPT_DURATIONS)

    async def learn(
        self, tx: aiosqlite.Connection, attempt: EndedAttempt, cwd: str, *, has_completed: bool
    ) -> None:
        await self.learning.teach(tx, attempt)
        if has_completed and attempt.active_ms:
            await table.add_duration(tx, (attempt.lane, cwd, attempt.active_ms))
            self._durations.append((attempt.lane, cwd, attempt.active_ms))

    def expected_ms(self, lanes: list[str], cwd: str) -> int | None:
        """The median of the latest completed attempts in these lanes: in this directory, if it has had any."""
        anywhere = [(place, ms) for name, place, ms in self._durations if name in lanes]
        durations = [ms for place, ms in anywhere if place == cwd] or [ms for _, ms in anywhere]
        latest = sorted(durations[-_DURATIONS_COUNTED:])
        return latest[len(latest) // 2] if latest else None

    async def refused(self, lane: str, fault: Fault, resets_at: int | None, *, began_at: int) -> None:
        earlier = self.pauses.current.get(lane)
        await self.pauses.put(lane, after_refusal(earlier, fault, resets_at, began_at=began_at, now=now_ms()))

    async def proved_open(self, lane: str, *, began_at: int) -> None:
        """An attempt has got work done in it."""
        pause = self.pauses.current.get(lane)
        if pause and pause.reason != "paused" and began_at > pause.since:
            await self.pauses.lift([lane])

    async def pause(self, lane: str | None) -> None:
        await self.pauses.put(lane or WHOLE_QUEUE, Pause("paused", now_ms()))

    async def resume(self, lane: str | None) -> None:
        await self.pauses.lift([lane] if lane else list(self.pauses.current))

    async def ever_used(self) -> list[str]:
        return await history.lanes(self._database)

    async def reports(self, began: dict[str, list[int]]) -> list[LaneReport]:
        """`began` has, for each lane to report on, when each of its live attempts began."""
        shares, now = await history.landed_shares(self._database), now_ms()
        reports = []
        for name, times in began.items():
            pause, figures = self.pauses.current.get(name), self.learning.figures(name)
            reports.append(
                LaneReport(
                    name=name,
                    state="ready" if not pause else "probing" if pause.is_over(now) else "paused",
                    hold=lane_hold(name, pause, times, now),
                    running=len(times),
                    attempts=figures.attempts,
                    pass_rate=figures.pass_rate,
                    cost_per_solved_usd=figures.cost_per_solved_usd,
                    mean_active_ms=figures.mean_active_ms,
                    landed_share=shares.get(name),
                )
            )
        return reports


async def load_lanes(database: Database, learning: LaneLearning) -> Lanes:
    return Lanes(
        database, learning, Pauses(database, await table.pauses(database)), await table.durations(database)
    )
