"""A learner in memory. This module is the way in to numpy, so it is imported late and in a thread."""

import copy
import logging

from msgspec.structs import replace

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import RouteInput, SageConfig
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.router import Route, Router
from dsh_sidecar.store.learning import Checkpoint, Learned

log = logging.getLogger(__name__)

# How many of the newest self-scored orchestrations a caller can still correct.
_OPEN_LESSONS = 100


class Knowledge:
    """What one learner knew at `revision`."""

    def __init__(self, revision: int, checkpoint: Checkpoint) -> None:
        self.revision = self.saved_revision = revision
        self.learner = Learner(checkpoint.state)
        self.open_lessons = dict(checkpoint.open_lessons)
        self.imported = checkpoint.imported
        self.lanes = checkpoint.lane_history()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.learner.state(), dict(self.open_lessons), self.imported, lanes=copy.deepcopy(self.lanes)
        )

    def fold(self, outcomes: list[Learned]) -> None:
        for outcome in outcomes:
            try:
                self._learn(outcome)
            except SidecarError:
                # It was checked before it was stored. Whatever is wrong with it must not stop all routing.
                log.exception("sage.outcome_skipped", extra={"route_id": outcome.route_id})
            self.revision = outcome.revision

    def route(self, config: SageConfig, request: RouteInput) -> Route:
        return Router(config).route(request, self.learner)

    def _learn(self, outcome: Learned) -> None:
        teaching = outcome.teaching
        teaching.add_to(self.lanes)
        if teaching.corrects:
            earlier = self.open_lessons.pop(outcome.route_id, [])
            for evidence, lesson in zip(teaching.evidence, earlier, strict=False):
                self.learner.learn(evidence, replaces=lesson)
            return
        for evidence in teaching.evidence:
            if teaching.overturns and teaching.trial and teaching.trial.result == "passed":
                self.learner.overturn(evidence)
            elif teaching.has_no_card:
                self.learner.learn(replace(evidence, plan=self.learner.as_last_declared(evidence.plan)))
            else:
                self.learner.learn(evidence)
        if teaching.provisional:
            self.open_lessons[outcome.route_id] = [self.learner.learn(each) for each in teaching.provisional]
            if len(self.open_lessons) > _OPEN_LESSONS:
                del self.open_lessons[next(iter(self.open_lessons))]
