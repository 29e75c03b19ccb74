"""Which lanes are paused, why, and until when. Times are by the wall clock, so that they hold through sleep."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import anyio

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import Resting
from dsh_sidecar.store import lanes as table
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.lanes import AgentFault, Pause

log = logging.getLogger(__name__)

# The pause of the whole queue is kept under a name that no lane can have.
WHOLE_QUEUE = ""

_MINUTE, _HOUR = 60_000, 3_600_000
# No provider's limit lasts longer than a week, so a later reset was misread or is wrong.
_LATEST_RESET = 8 * 24 * _HOUR
# The first wait, the longest wait, and how many tries there are before a person must step in.
_BACK_OFF = {"rate_limit": (_MINUTE, _HOUR, 30), "login": (15 * _MINUTE, 8 * _HOUR, 6)}
_MISSED_RESET = 5000
_AGENT_REST = 15 * _MINUTE

Fault = Literal["rate_limit", "login"]


def after_refusal(
    earlier: Pause | None, fault: Fault, resets_at: int | None, *, began_at: int, now: int
) -> Pause:
    """`began_at` is when the refused attempt began. Those that began before the pause do not lengthen it."""
    is_same_blow = earlier and earlier.reason == fault and began_at <= earlier.since
    if earlier and (
        earlier.reason == "paused" or (is_same_blow and (resets_at or 0) <= (earlier.until or 0))
    ):
        return earlier
    strikes = earlier.strikes + (not is_same_blow) if earlier and earlier.reason == fault else 1
    first, longest, tries = _BACK_OFF[fault]
    if resets_at is not None and now < resets_at <= now + _LATEST_RESET:
        # A provider that names a time just ahead, again and again, must not be asked as often.
        until = max(resets_at, now + min(longest, 1000 * (2 ** (strikes - 1) - 1)))
    else:
        is_missed = resets_at is not None and resets_at <= now
        until = now + min(longest, (_MISSED_RESET if is_missed else first) * 2 ** (strikes - 1))
    return Pause(fault, now, until if strikes <= tries else None, strikes)


class Pauses:
    """A change holds at once, even while the disk refuses it."""

    def __init__(self, database: Database, saved: dict[str, Pause]) -> None:
        self._database = database
        self.current = saved
        self.changed = anyio.Event()

    def resting(self) -> list[Resting]:
        """The agents that routing should avoid now."""
        now = now_ms()
        return [
            Resting(name, pause.reason, pause.until or now + _AGENT_REST)
            for name, pause in self.current.items()
            if name != WHOLE_QUEUE and not pause.is_over(now)
        ]

    def agent_ids(self) -> set[str]:
        return {each.agent_id for each in self.resting()}

    async def rest(self, agent_id: str, fault: AgentFault) -> None:
        """For an agent that is no lane, such as a dsh subagent."""
        await self.put(agent_id, Pause(fault, now_ms(), now_ms() + _AGENT_REST))

    async def put(self, name: str, pause: Pause) -> None:
        self.current[name] = pause
        self._announce()
        with _if_the_disk_allows():
            async with self._database.transaction() as tx:
                await table.save_pause(tx, name, pause)

    async def lift(self, names: list[str]) -> None:
        for name in names:
            self.current.pop(name, None)
        self._announce()
        with _if_the_disk_allows():
            async with self._database.transaction() as tx:
                await table.delete_pauses(tx, names)

    def _announce(self) -> None:
        self.changed.set()
        self.changed = anyio.Event()


@contextmanager
def _if_the_disk_allows() -> Iterator[None]:
    try:
        yield
    except SidecarError as error:
        log.warning("pause.not_saved", extra={"cause": error.message})
