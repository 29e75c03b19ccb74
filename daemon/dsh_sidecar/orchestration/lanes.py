"""baro's lanes: choosing one for a delegation, and learning from every run that ends."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Mapping

import aiosqlite
import msgspec

from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.learning.rests import Rests
from dsh_sidecar.learning.verdicts import run_evidence
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.runs import Origin, Run, StartRun
from dsh_sidecar.protocol.sage import Agent, SageConfig, default_agents
from dsh_sidecar.runs.supervisor import Supervisor
from dsh_sidecar.sage.evidence import solo_plan
from dsh_sidecar.sage.validation import check_config
from dsh_sidecar.settings.layers import layer_of, resolve
from dsh_sidecar.store import lanes as table
from dsh_sidecar.store.lanes import Card
from dsh_sidecar.store.learning import Teaching

log = logging.getLogger(__name__)

_USUAL_SKILL = "code"
_DURATIONS_COUNTED = 15
[_DEFAULT_LANE] = [agent for agent in default_agents() if agent.is_baro]


def in_lane(start: StartRun, lane: Agent) -> StartRun:
    """`start` with the lane's `args` after the usual ones, and its `env` on top."""
    args = resolve([layer_of(start), {"args": lane.args}]).args
    origin = msgspec.structs.replace(start.origin, lane=lane.agent_id)
    return msgspec.structs.replace(start, args=args, env=start.env | lane.env, origin=origin)


class Lanes:
    def __init__(
        self,
        supervisor: Supervisor,
        learning: Learning,
        rests: Rests,
        cards: dict[str, Card],
        durations: list[tuple[str, str, int]],
    ) -> None:
        # A run that does one requirement of an orchestration is measured against that, not a whole task.
        self.card_for_step: Callable[[Run], Card | None] = lambda run: None
        self._supervisor = supervisor
        self._learning = learning
        self._rests = rests
        self._cards = cards
        self._durations = deque(durations, table.KEPT_DURATIONS)

    async def delegate(self, start: StartRun, config: SageConfig, submitter_env: Mapping[str, str]) -> Run:
        """Starts the run in the lane most likely to do it well."""
        check_config(config)
        if any(agent.is_baro for agent in config.agents):
            lane = await self._choose(config)
            await self.declare(lane, config)
            start = in_lane(start, lane)
        return await self._supervisor.start(start, submitter_env)

    async def declare(self, lane: Agent, config: SageConfig) -> None:
        """Remembers the lane's quote, for when its run ends."""
        card = Card(DEFAULT_LEARNER, solo_plan(lane, _delegation_skill(config)), lane.token_prices)
        if card != self._card(lane.agent_id):
            async with self._learning.database.transaction() as tx:
                await table.save_card(tx, lane.agent_id, card)
            self._cards[lane.agent_id] = card

    def expected_ms(self, origin: Origin, cwd: str) -> int | None:
        """The median of the lane's latest completed runs: in this directory, if it has had any."""
        lane = origin.lane or _DEFAULT_LANE.agent_id
        anywhere = [(place, ms) for name, place, ms in self._durations if name == lane]
        durations = [ms for place, ms in anywhere if place == cwd] or [ms for _, ms in anywhere]
        latest = sorted(durations[-_DURATIONS_COUNTED:])
        return latest[len(latest) // 2] if latest else None

    async def learn_from(self, tx: aiosqlite.Connection, run: Run) -> None:
        """Runs in the transaction that records the run's outcome, and so exactly once."""
        assert run.outcome
        lane = run.origin.lane or _DEFAULT_LANE.agent_id
        if run.outcome.provider_fault:
            await self._rests.begin(tx, lane, run.outcome.provider_fault)
        elif run.outcome.stop_reason == "completed":
            await self._rests.end(tx, lane)
            if duration := run.outcome.active_ms:
                await table.add_duration(tx, (lane, run.cwd, duration))
                self._durations.append((lane, run.cwd, duration))
        card = self.card_for_step(run) or self._card(lane)
        if evidence := run_evidence(run, card):
            await self._teach(tx, run, card.learner, Teaching([evidence]))

    async def _teach(self, tx: aiosqlite.Connection, run: Run, learner: str, entry: Teaching) -> None:
        _, events = await self._learning.record(tx, learner, run.run_id, entry.evidence[0].outcome, entry)
        try:
            self._learning.journal.append(events)
            await self._learning.journal.rotate_if_full(tx)
        except OSError as error:
            # The database has it, and the run's own outcome must not wait for the journal.
            log.warning("sage.journal_failed", extra={"run": run.run_id, "cause": error.strerror})

    def _card(self, lane: str) -> Card:
        undeclared = msgspec.structs.replace(_DEFAULT_LANE, agent_id=lane)
        return self._cards.get(lane) or Card(DEFAULT_LEARNER, solo_plan(undeclared, _USUAL_SKILL), None)

    async def _choose(self, config: SageConfig) -> Agent:
        lanes = {agent.agent_id: agent for agent in config.agents if agent.is_baro and agent.availability > 0}
        if not lanes:
            raise SidecarError(
                "SAGE_ROUTE_NO_ELIGIBLE_AGENT",
                "Every baro lane has `availability: 0`. Raise it for one of them.",
            )
        resting = self._rests.agent_ids()
        ready = [name for name in lanes if name not in resting] or list(lanes)
        if len(ready) == 1:
            return lanes[ready[0]]
        skill = _delegation_skill(config)
        return lanes[
            await self._learning.decide(DEFAULT_LEARNER, lambda known: known.choose(config, ready, skill))
        ]


def _delegation_skill(config: SageConfig) -> str:
    """A delegation names no skill, so it counts as `code`, or else as the one that most lanes declare."""
    declared = Counter(skill for agent in config.agents if agent.is_baro for skill in agent.skills)
    return _USUAL_SKILL if _USUAL_SKILL in declared or not declared else declared.most_common(1)[0][0]
