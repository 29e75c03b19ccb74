"""What the lanes' attempts teach, and the order of lanes that follows. None of it loads numpy."""

from collections.abc import Sequence

import aiosqlite

from dsh_sidecar.learning.attempts import EndedAttempt
from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.sage.lane_history import LaneFigures
from dsh_sidecar.sage.lane_order import Candidate, Choice


class LaneLearning:
    def __init__(self, learning: Learning) -> None:
        self._learning = learning

    async def teach(self, tx: aiosqlite.Connection, attempt: EndedAttempt) -> None:
        """Call it once for every attempt, in the transaction that records it."""

    async def overturn(self, tx: aiosqlite.Connection, attempt: EndedAttempt) -> None:
        """The user found the work of this attempt wrong. Call it once, with the attempt as it was taught."""

    def rank(
        self,
        candidates: Sequence[Candidate],
        failed_before: Sequence[str] = (),
        attempts_left: int = 1,
        cap_usd: float | None = None,
        cap_ms: float | None = None,
    ) -> list[Choice]:
        """The order in which to try them. `attempts_left` counts this one, and the caps are what is left."""
        ordered = sorted(candidates, key=lambda each: each.name in failed_before)
        return [Choice(each.name, f"{each.name} is next in the list.", 0.5) for each in ordered]

    def figures(self, lane: str) -> LaneFigures:
        return LaneFigures(0, None, None, None)
