"""Which lanes a queued run may start in now, or else what it waits for."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from dsh_sidecar.lanes.pauses import WHOLE_QUEUE
from dsh_sidecar.protocol.lanes import Hold
from dsh_sidecar.store.lanes import Pause


class Option(NamedTuple):
    """A lane that the run has left, as things stand.

    `began` has when each live attempt in it began. `lacking` are credentials that were lost in a reboot.
    """

    lane: str
    began: Sequence[int] = ()
    max_runs: int | None = None
    lacking: Sequence[str] = ()


def open_lanes(
    options: list[Option], pauses: Mapping[str, Pause], now: int, *, is_attended: bool, can_wait: bool
) -> list[str] | Hold:
    """An empty list means that it waits only for room."""
    if WHOLE_QUEUE in pauses and not is_attended:
        return Hold(
            "paused", None, "The queue is paused. `dsh-sidecar resume` lets it go on.", needs_person=True
        )
    usable = [each for each in options if not each.lacking]
    holds = {each.lane: lane_hold(each.lane, pauses.get(each.lane), each.began, now) for each in usable}
    ready = [each for each in usable if not holds[each.lane]]
    if not can_wait:
        # A run that cannot wait tries a paused lane rather than none, and last of all one that a person paused.
        refused = [each for each in usable if each.lane in pauses and pauses[each.lane].reason != "paused"]
        ready = ready or refused or (usable if is_attended else [])
    if ready:
        return [each.lane for each in ready if each.max_runs is None or len(each.began) < each.max_runs]
    if lacking := sorted({name for each in options for name in each.lacking}):
        text = f"It needs {', '.join(lacking)} again, since credentials are never kept on disk."
        return Hold(
            "credentials",
            None,
            f"{text} Run `dsh-sidecar resume` where they are set.",
            lacking,
            needs_person=True,
        )
    soonest = min((hold for hold in holds.values() if hold), key=_how_soon)
    return replace(soonest, names=list(holds))


def lane_hold(lane: str, pause: Pause | None, began: Sequence[int], now: int) -> Hold | None:
    """When a pause is over, one run tries the lane before the rest."""
    if pause is None or (pause.is_over(now) and max(began, default=0) <= pause.since):
        return None
    resume = "`dsh-sidecar resume`"
    until = None
    if pause.reason == "paused":
        text = f"{lane} is paused. {resume} lets it go on."
    elif pause.is_over(now):
        text = f"{lane} may be open again, and one run is trying it first."
    elif pause.reason == "login":
        text = f"{lane} is not logged in, or has no credit. Put that right, then run {resume}."
    elif pause.until is None:
        text = f"{lane} has refused {pause.strikes} tries in a row. Run {resume}."
    else:
        until = pause.until
        text = f"{lane} is at its usage limit until {local_time(until)}."
    reason = "login" if pause.reason == "unreachable" else pause.reason
    return Hold(reason, until, text, [lane], needs_person=until is None and not pause.is_over(now))


def local_time(at: int) -> str:
    return f"{datetime.fromtimestamp(at / 1000).astimezone():%a %d %b %H:%M %Z}"


def _how_soon(hold: Hold) -> tuple[bool, bool, int]:
    return hold.needs_person, hold.until is None, hold.until or 0
