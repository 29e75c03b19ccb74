"""What the lanes' attempts teach, and the order of lanes that follows. None of it loads numpy."""

import logging
from collections.abc import Sequence

import aiosqlite

from dsh_sidecar.learning.attempts import EndedAttempt, correction, teaching_of
from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.sage import TaskOutcome
from dsh_sidecar.sage import lane_order
from dsh_sidecar.sage.lane_history import LaneFigures
from dsh_sidecar.sage.lane_order import Candidate, Choice
from dsh_sidecar.store.learning import Teaching

log = logging.getLogger(__name__)


class LaneLearning:
    def __init__(self, learning: Learning) -> None:
        self._learning = learning

    async def teach(self, tx: aiosqlite.Connection, attempt: EndedAttempt) -> None:
        """Call it once for every attempt, in the transaction that records it."""
        if teaching := teaching_of(attempt):
            await self._record(tx, attempt, teaching)

    async def overturn(self, tx: aiosqlite.Connection, attempt: EndedAttempt) -> None:
        """The user found the work of this attempt wrong. Call it once, with the attempt as it was taught."""
        if teaching := correction(attempt):
            await self._record(tx, attempt, teaching)

    def rank(
        self,
        candidates: Sequence[Candidate],
        failed_before: Sequence[str] = (),
        attempts_left: int = 1,
        cap_usd: float | None = None,
        cap_ms: float | None = None,
    ) -> list[Choice]:
        """The order in which to try them. `attempts_left` counts this one, and the caps are what is left."""
        return lane_order.rank(
            self._learning.lanes, candidates, failed_before, attempts_left, cap_usd, cap_ms
        )

    def figures(self, lane: str) -> LaneFigures:
        return self._learning.lanes.figures(lane)

    async def _record(self, tx: aiosqlite.Connection, attempt: EndedAttempt, teaching: Teaching) -> None:
        learner = attempt.hire.learner if attempt.hire else DEFAULT_LEARNER
        outcome = teaching.evidence[0].outcome if teaching.evidence else TaskOutcome(False)
        _, events = await self._learning.record(tx, learner, attempt.run_id, outcome, teaching)
        try:
            self._learning.journal.append(events)
            await self._learning.journal.rotate_if_full(tx)
        except OSError as error:
            # The database has it, and the run's own outcome must not wait for the journal.
            log.warning("sage.journal_failed", extra={"run": attempt.run_id, "cause": error.strerror})
