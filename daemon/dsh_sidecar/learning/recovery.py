"""Rebuilds routes and learning from the journal, for a database that has lost them."""

import logging
from collections import defaultdict
from contextlib import suppress

import msgspec

from dsh_sidecar.protocol.journal import ModelUpdateEvent, OutcomeEvent, RouteEvent
from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.store import learning, routes
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.journal import Journal, StoredEvent
from dsh_sidecar.store.learning import Checkpoint, Teaching
from dsh_sidecar.store.routes import RouteRow

log = logging.getLogger(__name__)

_decode_teaching = msgspec.json.Decoder(Teaching).decode


class _Replay:
    def __init__(self) -> None:
        self.routes: dict[str, RouteRow] = {}
        self.histories: dict[str, list[OutcomeEvent | ModelUpdateEvent]] = defaultdict(list)
        self._outcomes: dict[tuple[str, int], OutcomeEvent] = {}

    def add(self, stored: StoredEvent) -> None:
        """Each payload is decoded here, so that a damaged one is never stored."""
        if stored.type == "sage/route":
            route = msgspec.json.decode(stored.data, type=RouteEvent)
            msgspec.json.decode(route.plan, type=PlanRecord)
            self.routes[route.route_id] = RouteRow(route.route_id, route.learner, bytes(route.plan))
        elif stored.type == "sage/outcome":
            outcome = msgspec.json.decode(stored.data, type=OutcomeEvent)
            _decode_teaching(outcome.entry)
            self._outcomes[outcome.learner, outcome.revision] = outcome
            self._push(outcome)
        elif stored.type == "sage/model-update":
            update = msgspec.json.decode(stored.data, type=ModelUpdateEvent)
            if update.checkpoint:
                msgspec.json.decode(update.checkpoint, type=Checkpoint)
                self._push(update)

    def mark_learned_routes(self) -> None:
        for outcome in self._outcomes.values():
            if row := self.routes.get(outcome.route_id):
                row.revision = outcome.revision
                row.provisional = (
                    bytes(outcome.entry) if _decode_teaching(outcome.entry).provisional else None
                )

    def _push(self, event: OutcomeEvent | ModelUpdateEvent) -> None:
        history = self.histories[event.learner]
        while history and history[-1].revision >= event.revision:
            history.pop()
        history.append(event)


async def recover(database: Database, journal: Journal) -> None:
    """Goes by what the database lacks, so that a crash during recovery only makes it start again."""
    if await learning.names(database) or not await routes.is_empty(database):
        return
    replay = _Replay()
    for stored in journal.read():
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            replay.add(stored)
    if not replay.routes and not replay.histories:
        return
    replay.mark_learned_routes()
    async with database.transaction() as tx:
        for row in replay.routes.values():
            await routes.save(tx, row)
        for learner, history in replay.histories.items():
            await learning.raise_revision(tx, learner, 0, history[-1].revision)
            for event in history:
                if isinstance(event, OutcomeEvent):
                    await learning.add_outcome(tx, event)
                else:
                    await learning.save_checkpoint(tx, event)
    log.warning("sage.recovered", extra={"routes": len(replay.routes), "learners": len(replay.histories)})
