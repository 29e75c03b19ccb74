"""All that a learner knows. It grows with the agents and skills seen, never with the outcomes."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.sage import LARGEST, Amount, Fraction
from dsh_sidecar.sage.evidence import ListPrice

_LARGEST_TOTAL, _LARGEST_COUNT = 1e18, 10**15

Finite = Annotated[float, Meta(ge=-_LARGEST_TOTAL, le=_LARGEST_TOTAL)]
Count = Annotated[int, Meta(ge=0, le=_LARGEST_COUNT)]
Spread = Annotated[float, Meta(ge=1e-3, le=10)]


class Tally(Message, array_like=True):
    """The evidence on one quantity: its observations average `total / precision`.

    `at` is the learner's clock when it was last added to. `faded` is minus the logarithm of the share
    of its first observation that still counts.
    """

    precision: Amount = 0.0
    total: Finite = 0.0
    at: Count = 0
    faded: Amount = 0.0


class SkillMemory(Message, omit_defaults=True):
    """`rise` and `fall` sum recent surprises. `shifted` is set once they show that the agent has changed."""

    declared: Fraction | None = None
    outcomes: Amount = 0.0
    rise: Amount = 0.0
    fall: Amount = 0.0
    shifted: bool = False


class AgentMemory(Message):
    """`streaks` counts the runs in a row far above its cost or time, or below."""

    card: ListPrice | None = None
    outcomes: Amount = 0.0
    timed_outcomes: Amount = 0.0
    streaks: dict[str, int] = field(default_factory=dict)
    skills: dict[str, SkillMemory] = field(default_factory=dict)


class LearnerState(Message):
    """`clock` counts outcomes. `tallies` is keyed by the kind of quantity, then by whom it is about.

    The spreads say how far agents have turned out to be from their cards: overall, and in one skill.
    """

    version: Literal[1] = 1
    clock: Count = 0
    agent_spread: Spread | None = None
    own_spread: Spread | None = None
    agents: dict[str, AgentMemory] = field(default_factory=dict)
    tallies: dict[str, dict[str, Tally]] = field(default_factory=dict)

    def agent(self, agent_id: str) -> AgentMemory:
        return self.agents.setdefault(agent_id, AgentMemory())

    def skill(self, agent_id: str, skill: str) -> SkillMemory:
        return self.agent(agent_id).skills.setdefault(skill, SkillMemory())

    def saturate(self) -> None:
        """Holds each sum at its bound. An import may begin there, and one past it could not be read back."""
        self.clock = min(self.clock, _LARGEST_COUNT)
        for agent in self.agents.values():
            agent.outcomes = min(agent.outcomes, LARGEST)
            agent.timed_outcomes = min(agent.timed_outcomes, LARGEST)
            for skill in agent.skills.values():
                skill.outcomes = min(skill.outcomes, LARGEST)
        for tallies in self.tallies.values():
            for tally in tallies.values():
                tally.precision, tally.faded = min(tally.precision, LARGEST), min(tally.faded, LARGEST)
                tally.total = min(max(tally.total, -_LARGEST_TOTAL), _LARGEST_TOTAL)
                tally.at = min(tally.at, _LARGEST_COUNT)
