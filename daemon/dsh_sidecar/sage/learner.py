"""Learning from outcomes. The same evidence in the same order always gives the same state."""

from math import log

import msgspec
import numpy as np
from msgspec.structs import astuple

from dsh_sidecar.protocol.sage import Agent, AgentStats
from dsh_sidecar.sage.estimates import Estimates
from dsh_sidecar.sage.evidence import Evidence, Lesson, PlanRecord, solo_plan
from dsh_sidecar.sage.quality import learn_pair, learn_quality
from dsh_sidecar.sage.quantities import COST, COST_NOISE, SCORE, TIME, TIME_NOISE, VERDICT_NOISE
from dsh_sidecar.sage.snapshot import BetaSnapshot, observed
from dsh_sidecar.sage.spending import learn_cost, learn_latency, note_card
from dsh_sidecar.sage.state import AgentMemory, LearnerState
from dsh_sidecar.sage.statistics import describe
from dsh_sidecar.sage.tallies import Tallies, joint_name
from dsh_sidecar.sage.validation import check_evidence


class Learner:
    """Knows agents by id and skills by name, so it serves any catalog."""

    def __init__(self, state: LearnerState | None = None) -> None:
        self._state = _copy(state) if state else LearnerState()
        self.estimates = Estimates(self._state)

    def state(self) -> LearnerState:
        self._state.saturate()
        return _copy(self._state)

    def learn(self, evidence: Evidence, replaces: Lesson | None = None) -> Lesson:
        """`replaces` is what an earlier report of the same route taught. It is taken back first."""
        check_evidence(evidence)
        state, tallies, before = self._state, Tallies(self._state), self.estimates
        if replaces:
            self._take_back(tallies, replaces)
            before = Estimates(state)
        else:
            state.clock += 1
        self._count(evidence, 1)
        plan, outcome = evidence.plan, evidence.outcome
        declared = np.array([[step.declared] for step in plan.steps])
        cards = np.array([astuple(quote.card) for quote in plan.quotes.values()]).T
        expected = before.expect([step.skill for step in plan.steps], list(plan.quotes), declared, cards)
        for agent_id, quote in plan.quotes.items():
            note_card(tallies, agent_id, quote.card)
        if evidence.weight:
            learn_quality(tallies, evidence, expected)
        # A zero means that nothing was measured more often than that the work was free.
        if outcome.actual_cost:
            learn_cost(tallies, plan, expected, outcome.actual_cost)
        if outcome.actual_latency_ms:
            learn_latency(tallies, plan, expected, outcome.actual_latency_ms)
        state.agent_spread, state.own_spread = before.agent_spread, before.own_spread
        self.estimates = Estimates(state)
        return Lesson(evidence, tallies.additions)

    def overturn(self, evidence: Evidence) -> None:
        """Turns the pass of one step into a failure, where its `Lesson` was not kept. Nothing is counted."""
        [step], tallies = evidence.plan.steps, Tallies(self._state)
        name = joint_name(step.agent_id, step.skill)
        _, total = tallies.evidence(SCORE, name)
        if total > 0:
            tallies.add(SCORE, name, 0.0, -min(evidence.weight / VERDICT_NOISE, total))
            self.estimates = Estimates(self._state)

    def as_last_declared(self, plan: PlanRecord) -> PlanRecord:
        """A plan of one step, with the card that its agent last had. Another card would restart its costs."""
        [step] = plan.steps
        memory = self._state.agents.get(step.agent_id)
        if not (memory and memory.card):
            return plan
        declared = {
            skill: seen.declared for skill, seen in memory.skills.items() if seen.declared is not None
        }
        return solo_plan(Agent(step.agent_id, declared, *astuple(memory.card)), step.skill)

    def absorb(self, snapshot: BetaSnapshot) -> None:
        """Adds what dsh-sage-router had learned. Each of its observations counts as one pass or fail."""
        state, tallies = self._state, Tallies(self._state)
        for agent_id, belief in observed(snapshot.reliability):
            state.agent(agent_id).outcomes += belief.observations
        for key, belief in observed(snapshot.skill_reliability):
            agent_id, skill = key.split("\0")
            state.skill(agent_id, skill).outcomes += belief.observations
            precision = belief.observations / VERDICT_NOISE
            tallies.add(SCORE, joint_name(agent_id, skill), precision, precision * belief.average)
        for key, belief in observed(snapshot.synergy):
            learn_pair(tallies, key.split("\0"), belief.average, belief.observations / VERDICT_NOISE)
        for quantity, noise, fidelities in (
            (COST, COST_NOISE, snapshot.cost_fidelity),
            (TIME, TIME_NOISE, snapshot.latency_fidelity),
        ):
            for agent_id, belief in observed(fidelities):
                # A fidelity is one minus the overrun, and is not kept by skill.
                skills = state.agent(agent_id).skills
                for skill in skills:
                    precision = belief.observations / noise.first_guess / len(skills)
                    tallies.add(
                        quantity, joint_name(agent_id, skill), precision, precision * log(2 - belief.average)
                    )
        self.estimates = Estimates(state)

    def statistics(self, agents: list[Agent] | None = None) -> list[AgentStats]:
        """For these cards, or for every agent that has been learned about, with the card it last had."""
        known = self._state.agents
        if agents is None:
            return [describe(self.estimates, agent_id, known[agent_id]) for agent_id in sorted(known)]
        return [
            describe(self.estimates, agent.agent_id, known.get(agent.agent_id) or AgentMemory(), agent)
            for agent in agents
        ]

    def _count(self, evidence: Evidence, change: int) -> None:
        """Keeps the numbers of outcomes, and the skills as they were last declared."""
        judged = change * bool(evidence.weight)
        timed = change * bool(evidence.outcome.actual_latency_ms)
        for agent_id in evidence.plan.workers:
            agent = self._state.agent(agent_id)
            agent.outcomes = max(agent.outcomes + judged, 0.0)
            agent.timed_outcomes = max(agent.timed_outcomes + timed, 0.0)
        for step in evidence.plan.steps:
            skill = self._state.skill(step.agent_id, step.skill)
            skill.outcomes = max(skill.outcomes + judged, 0.0)
            skill.declared = step.declared

    def _take_back(self, tallies: Tallies, lesson: Lesson) -> None:
        tallies.take_back(lesson.additions)
        self._count(lesson.evidence, -1)
        # The withdrawn report must not count towards a sign that the agent has changed.
        for step in lesson.evidence.plan.steps:
            self._state.agent(step.agent_id).streaks.clear()
            skill = self._state.skill(step.agent_id, step.skill)
            skill.rise = skill.fall = 0.0


def _copy(state: LearnerState) -> LearnerState:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=LearnerState)
