"""Learning from outcomes. The same evidence in the same order always gives the same state."""

from math import log

import msgspec
import numpy as np

from dsh_sidecar.protocol.sage import Agent, AgentStats, SkillStats
from dsh_sidecar.sage import quality, spending
from dsh_sidecar.sage.estimates import Estimates
from dsh_sidecar.sage.evidence import Evidence, Lesson, Quote
from dsh_sidecar.sage.ledger import Ledger, joint_name
from dsh_sidecar.sage.skills import SCORE, SkillTable
from dsh_sidecar.sage.snapshot import BetaSnapshot
from dsh_sidecar.sage.state import AgentMemory, LearnerState, SkillMemory
from dsh_sidecar.sage.validation import check_evidence


class Learner:
    """Knows agents by id and skills by name, so it serves any catalog."""

    def __init__(self, state: LearnerState | None = None) -> None:
        self._state = _copy(state) if state else LearnerState()
        self.estimates = Estimates(self._state)

    def state(self) -> LearnerState:
        return _copy(self._state)

    def learn(self, evidence: Evidence, replaces: Lesson | None = None) -> Lesson:
        """`replaces` is what an earlier report of the same route taught. It is taken back first."""
        check_evidence(evidence)
        state, ledger, table = self._state, Ledger(self._state), self.estimates.skills
        if replaces:
            ledger.take_back(replaces.entries)
            self._count(replaces.evidence, -1)
            table = SkillTable(ledger)
        else:
            state.clock += 1
        self._count(evidence, 1)
        plan, outcome = evidence.plan, evidence.outcome
        quality.learn_quality(ledger, table, evidence)
        if not evidence.skipped:
            spending.learn_cost(ledger, plan, outcome.actual_cost or 0.0)
            spending.learn_latency(ledger, plan, outcome.actual_latency_ms or 0.0)
        state.agent_spread, state.skill_spread = table.agent_spread, table.skill_spread
        self.estimates = Estimates(state)
        return Lesson(evidence, ledger.entries)

    def absorb(self, snapshot: BetaSnapshot) -> None:
        """Adds what dsh-sage-router had learned. Each of its observations counts as one pass or fail."""
        state, ledger = self._state, Ledger(self._state)
        for agent_id, belief in snapshot.reliability.items():
            if belief.observations:
                state.agent(agent_id).outcomes += belief.observations
        for key, belief in snapshot.skill_reliability.items():
            if belief.observations:
                agent_id, skill = key.split("\0")
                state.skill(agent_id, skill).outcomes += belief.observations
                precision = belief.observations / quality.VERDICT_NOISE
                ledger.add(SCORE, joint_name(agent_id, skill), precision, precision * belief.average)
        for key, belief in snapshot.synergy.items():
            if belief.observations:
                precision = belief.observations / quality.VERDICT_NOISE
                effect = (2 * belief.average - 1) * quality.PAIR_SCORE_RANGE
                ledger.add(quality.PAIR, joint_name(*sorted(key.split("\0"))), precision, precision * effect)
        for quantity, noise, fidelities in (
            (spending.COST, spending.COST_NOISE, snapshot.cost_fidelity),
            (spending.TIME, spending.TIME_NOISE, snapshot.latency_fidelity),
        ):
            for agent_id, belief in fidelities.items():
                if belief.observations:
                    state.agent(agent_id)
                    # A fidelity is one minus the overrun.
                    precision = belief.observations / noise.first_guess
                    ledger.add(quantity, agent_id, precision, precision * log(2 - belief.average))
        self.estimates = Estimates(state)

    def statistics(self, agents: list[Agent] | None = None) -> list[AgentStats]:
        """For these cards, or for every agent that has been learned about, with the card it last had."""
        if agents is None:
            return [
                self._statistics(agent_id, memory.quote, {k: v.declared for k, v in memory.skills.items()})
                for agent_id, memory in sorted(self._state.agents.items())
            ]
        return [
            self._statistics(agent.agent_id, Quote(agent.cost, agent.latency_ms), {**agent.skills})
            for agent in agents
        ]

    def expected_latency_ms(self, agent_id: str) -> float | None:
        """For a whole task done alone. None until one of its tasks has been timed."""
        memory = self._state.agents.get(agent_id)
        if memory is None or memory.quote is None or not memory.timed_outcomes:
            return None
        return memory.quote.latency_ms * spending.factor(Ledger(self._state), spending.TIME, agent_id)

    def _count(self, evidence: Evidence, change: int) -> None:
        """Keeps the numbers of outcomes, and the cards as they were last seen."""
        steps = evidence.judged_steps
        timed = bool(evidence.outcome.actual_latency_ms) and not evidence.skipped
        for agent_id, quote in evidence.plan.quotes.items():
            self._state.agent(agent_id).quote = quote
        for agent_id in {step.agent_id for step in steps}:
            agent = self._state.agent(agent_id)
            agent.outcomes = max(agent.outcomes + change, 0.0)
            agent.timed_outcomes = max(agent.timed_outcomes + change * timed, 0.0)
        for step in steps:
            skill = self._state.skill(step.agent_id, step.skill)
            skill.outcomes = max(skill.outcomes + change, 0.0)
            skill.declared = step.declared
            if change < 0:
                skill.rise = skill.fall = 0.0

    def _statistics(self, agent_id: str, quote: Quote | None, card: dict[str, float | None]) -> AgentStats:
        memory = self._state.agents.get(agent_id) or AgentMemory()
        table, skills = self.estimates.skills, sorted(card)
        column = table.columns([agent_id])
        # With no card, an agent's imported results are weighed against an even chance.
        claims = np.array([0.5 if card[skill] is None else card[skill] for skill in skills])
        means, sds = table.expect(table.rows(skills), column, claims)
        cost_factor, time_factor = self.estimates.agents[:2, column[0]].tolist()
        return AgentStats(
            agent_id,
            memory.outcomes,
            quoted_cost=quote.cost if quote else None,
            cost=quote.cost * cost_factor if quote else None,
            quoted_latency_ms=quote.latency_ms if quote else None,
            latency_ms=quote.latency_ms * time_factor if quote else None,
            timed_outcomes=memory.timed_outcomes,
            skills=[
                SkillStats(skill, card[skill], mean, sd, memory.skills.get(skill, SkillMemory()).outcomes)
                for skill, mean, sd in zip(skills, means.tolist(), sds.tolist(), strict=True)
            ],
        )


def _copy(state: LearnerState) -> LearnerState:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=LearnerState)
