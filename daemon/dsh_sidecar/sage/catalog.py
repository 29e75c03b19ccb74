"""The configured agents, indexed for routing."""

from collections.abc import Sequence

import numpy as np

from dsh_sidecar.protocol.sage import Agent, Exclusion


class Catalog:
    """The incumbent comes first, so that it wins a tie."""

    def __init__(self, agents: Sequence[Agent], incumbent_id: str) -> None:
        self.agents = sorted(agents, key=lambda agent: agent.agent_id != incumbent_id)
        self.columns = {agent.agent_id: column for column, agent in enumerate(self.agents)}
        skills = dict.fromkeys(skill for agent in agents for skill in agent.skills)
        self.rows = {skill: row for row, skill in enumerate(skills)}
        self.declared = np.array(
            [[agent.skills.get(skill, 0.0) for agent in self.agents] for skill in skills]
        )
        self.cards = np.array([(agent.cost, agent.latency_ms) for agent in self.agents], float).T
        self.quotes = self.cards * np.array([(1.0, slowdown(agent)) for agent in self.agents]).T

    def screen(self, permissions: Sequence[str], failed: Sequence[str]) -> tuple[list[int], list[Exclusion]]:
        """The columns of the agents that may take part, and why the others may not."""
        needed, has_failed = set(permissions), set(failed)
        allowed, excluded = [], []
        for column, agent in enumerate(self.agents):
            if agent.agent_id in has_failed:
                excluded.append(Exclusion(agent.agent_id, "failed", "has failed this task"))
            elif not agent.availability:
                excluded.append(Exclusion(agent.agent_id, "unavailable", "is unavailable"))
            elif needed and (missing := agent.lacks(needed)):
                detail = f"lacks the permission {', '.join(sorted(missing))}"
                excluded.append(Exclusion(agent.agent_id, "permission", detail))
            else:
                allowed.append(column)
        return allowed, excluded


def slowdown(agent: Agent) -> float:
    """How much longer than its quote a busy or seldom available agent takes."""
    return (1 + 0.5 * agent.load) / max(agent.availability, 0.1)
