"""What follows an attempt: the outcome, or another attempt."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

# How an attempt ended, as far as the next one is concerned.
#   final        completed work, a cancel, the run's own limit, or anything that no lane would change
#   failed       the work was judged, and failed
#   broken       the lane cannot run as it is set up
#   refused      a usage limit, a lost login or no credit
#   interrupted  a reboot, a logout or a lost keeper
Fate = Literal["final", "failed", "broken", "refused", "interrupted"]
Move = Literal["finish", "start_again", "go_on"]

MAX_INTERRUPTIONS = 5
# A lane's pauses grow, so this many refusals are days of waiting.
MAX_REFUSALS = 50


class Tried(NamedTuple):
    lane: str
    fate: Fate


def lanes_left(lanes: Sequence[str], tried: Sequence[Tried], *, can_wait: bool) -> list[str]:
    """A lane gets one try at the work. One that refused gets another only from a run that can wait for it."""
    spent = ("failed", "broken") if can_wait else ("failed", "broken", "refused")
    return [lane for lane in lanes if not any(each.lane == lane and each.fate in spent for each in tried)]


def next_move(
    tried: Sequence[Tried], lanes: Sequence[str], *, max_attempts: int, can_wait: bool, may_go_on: bool
) -> Move:
    """`start_again` is from the base, and `go_on` from what had merged.

    `may_go_on` is false once the run has pushed, been cancelled or used up its budget.
    """
    fates = [each.fate for each in tried]
    table: dict[Fate, tuple[bool, Move]] = {
        "final": (False, "finish"),
        "failed": (fates.count("failed") < max_attempts, "start_again"),
        "broken": (True, "go_on"),
        "refused": (fates.count("refused") < MAX_REFUSALS, "go_on"),
        "interrupted": (can_wait and fates.count("interrupted") <= MAX_INTERRUPTIONS, "go_on"),
    }
    is_allowed, move = table[fates[-1]]
    return move if is_allowed and may_go_on and lanes_left(lanes, tried, can_wait=can_wait) else "finish"
