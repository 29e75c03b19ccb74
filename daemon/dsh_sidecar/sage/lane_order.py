"""The order in which to try lanes on a goal."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh_sidecar.protocol.sage import Agent


class Candidate(NamedTuple):
    name: str
    card: Agent | None = None


class Choice(NamedTuple):
    """`success` is the chance that the lane solves the goal if it is tried now."""

    lane: str
    reason: str
    success: float


def coding_lanes(lanes: Sequence[Candidate]) -> list[Candidate]:
    """Leaves out the lanes whose cards declare only other skills, unless no lane is left then."""
    return [each for each in lanes if not each.card or each.card.skills.get("code")] or list(lanes)
