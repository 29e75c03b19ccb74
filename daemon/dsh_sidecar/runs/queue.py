"""Whose turn it is, and in which lane. A lane is chosen only when an attempt can start."""

import itertools
from collections.abc import Callable, Collection

import anyio
from msgspec.structs import replace

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.clock import now_ms
from dsh_sidecar.lanes.next_move import lanes_left
from dsh_sidecar.lanes.openings import Option, open_lanes
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.runs.alarm import wait_until
from dsh_sidecar.runs.lifecycle import Queued, Turn
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.sage.lane_order import Candidate
from dsh_sidecar.settings.files import CurrentConfig


class Queue:
    """First come, first served, among the runs that are not held. `runs` is a live view, oldest first."""

    def __init__(
        self,
        runs: Collection[LiveRun],
        lanes: Lanes,
        vault: Vault,
        config: CurrentConfig,
        on_hold: Callable[[LiveRun], None],
    ) -> None:
        self._runs = runs
        self._lanes = lanes
        self._vault = vault
        self._config = config
        self._on_hold = on_hold
        self._alarm_at: int | None = None
        self._alarm = anyio.CancelScope()

    def advance(self) -> None:
        now = now_ms()
        turns = [run.turn for run in self._runs if run.turn]
        waiting = [run for run in self._runs if isinstance(run.course.state, Queued) and not run.turn]
        for run in waiting:
            opening = self.opening(run, turns, now)
            hold = _with_hint(opening, run.course.trail.verdict) if isinstance(opening, Hold) else None
            if isinstance(opening, list) and opening and len(turns) < self._config.value.max_runs:
                turns.append(self._turn(run, opening, turns, now))
                run.grant(turns[-1])
            if hold != run.hold:
                run.hold = hold
                self._on_hold(run)
        ends = [
            pause.until for pause in self._lanes.pauses.current.values() if pause.until and pause.until > now
        ]
        alarm_at = min(ends, default=None) if any(run.hold for run in waiting) else None
        if alarm_at != self._alarm_at:
            self._alarm_at = alarm_at
            self._alarm.cancel()

    def opening(self, run: LiveRun, turns: list[Turn], now: int) -> list[str] | Hold:
        lanes, pauses = {lane.name: lane for lane in run.request.lanes}, self._lanes.pauses.current
        options = [
            Option(
                name,
                [turn.began_at for turn in turns if turn.lane == name],
                lanes[name].max_runs,
                self._vault.lacking(run.run_id, name, lanes[name].credential_names),
            )
            for name in lanes_left(list(lanes), run.course.trail.tried, can_wait=run.can_wait)
        ]
        return open_lanes(
            options, pauses, now, is_attended=not run.request.origin.background, can_wait=run.can_wait
        )

    async def advance_when_lanes_reopen(self) -> None:
        while True:
            with anyio.CancelScope() as self._alarm:
                await (wait_until(self._alarm_at) if self._alarm_at else anyio.sleep_forever())
                self._alarm_at = None
                self.advance()

    def _turn(self, run: LiveRun, open_now: list[str], turns: list[Turn], now: int) -> Turn:
        request, trail, settings = run.request, run.course.trail, run.request.settings()
        [choice, *_] = self._lanes.learning.rank(
            [Candidate(name, request.lane(name).agent()) for name in open_now],
            trail.failed_lanes,
            max(1, settings.max_attempts - len(trail.failed_lanes)),
            settings.max_cost_usd and settings.max_cost_usd - trail.spent_usd,
            settings.timeout_ms and settings.timeout_ms - trail.spent_ms,
        )
        reason = choice.reason
        if len(request.lanes) == 1:
            reason = f"{choice.lane} was asked for." if settings.lane else f"{choice.lane} is the only lane."
        elif len(open_now) == 1:
            reason = f"{choice.lane} was the only lane {'left' if trail.attempts else 'open'}."
        slots = {turn.slot for turn in turns}
        slot = next(number for number in itertools.count(1) if number not in slots)
        return Turn(len(trail.attempts) + 1, choice.lane, reason, slot, now)


def _with_hint(hold: Hold, verdict: Verdict | None) -> Hold:
    """A login that failed may have needed a key that was withheld."""
    is_about_a_key = hold.reason == "login" and verdict and verdict.missing_env
    return replace(hold, text=f"{hold.text} {verdict.hint}") if verdict and is_about_a_key else hold
