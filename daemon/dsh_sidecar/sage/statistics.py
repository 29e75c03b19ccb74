"""An agent's card beside what has been learned about it."""

import numpy as np
from msgspec.structs import astuple

from dsh_sidecar.protocol.sage import Agent, AgentStats, SkillStats
from dsh_sidecar.sage.estimates import Estimates
from dsh_sidecar.sage.evidence import UNSTATED_SKILL, ListPrice
from dsh_sidecar.sage.state import AgentMemory


def describe(
    estimates: Estimates, agent_id: str, memory: AgentMemory, agent: Agent | None = None
) -> AgentStats:
    """Without `agent`, what the agent last declared stands in for it."""
    card = ListPrice.of(agent) if agent else memory.card
    declared = {skill: seen.declared for skill, seen in memory.skills.items()} | (
        agent.skills if agent else {}
    )
    skills = sorted(declared)
    outcomes = [memory.skills[skill].outcomes if skill in memory.skills else 0.0 for skill in skills]
    claims = [UNSTATED_SKILL if declared[skill] is None else declared[skill] for skill in skills]
    quoted = np.array([astuple(card) if card else (0.0, 0.0)]).T
    # The last row is of no skill in particular. It stands for an agent that has done nothing yet.
    expected = estimates.expect([*skills, ""], [agent_id], np.array([[*claims, 0.0]]).T, quoted)
    used = outcomes if any(outcomes) else [float(skill in memory.skills) for skill in skills]
    mix = [*used, float(not any(used))]
    cost, latency = np.average(np.exp(expected.log_factors[:, :, 0]) * quoted, 1, mix).tolist()
    return AgentStats(
        agent_id,
        memory.outcomes,
        quoted_cost=card.cost if card else None,
        cost=cost if card else None,
        quoted_latency_ms=card.latency_ms if card else None,
        latency_ms=latency if card else None,
        timed_outcomes=memory.timed_outcomes,
        skills=[
            SkillStats(
                skill, declared[skill], expected.score.item(row), expected.score_sd.item(row), outcomes[row]
            )
            for row, skill in enumerate(skills)
        ],
    )
