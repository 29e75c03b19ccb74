"""A learner's beliefs at one moment, in the form that routing reads."""

import numpy as np

from dsh_sidecar.sage import quality, spending
from dsh_sidecar.sage.ledger import Ledger
from dsh_sidecar.sage.skills import SkillTable
from dsh_sidecar.sage.spending import COST, COST_NOISE, TIME, TIME_NOISE
from dsh_sidecar.sage.state import LearnerState

# An untried agent is given the benefit of the doubt for this many outcomes.
_AUDITIONS = 2.0


class Estimates:
    """Never changed once built, so a route may read it while the learner moves on."""

    def __init__(self, state: LearnerState) -> None:
        ledger = Ledger(state)
        self.outcomes = state.clock
        self.skills = SkillTable(ledger)
        # One column an agent, as in `skills`. No agent has the empty id, so it gives the priors.
        self.agents = np.array([_agent_column(ledger, agent_id) for agent_id in [*state.agents, ""]]).T

        self.weakest = min(max(ledger.belief(quality.WEAKEST).mean, 0.0), 1.0)
        self.per_link = ledger.belief(quality.PER_LINK).mean
        self.per_pair = ledger.belief(quality.PER_PAIR).mean
        self.per_switch = min(ledger.belief(quality.PER_SWITCH).mean, 0.0)
        self.per_log_steps = ledger.belief(quality.PER_LOG_STEPS).mean
        self.partners: dict[str, dict[str, float]] = {}
        for name in ledger.names(quality.PAIR):
            first, _, second = name.partition(" ")
            self.partners.setdefault(first, {})[second] = ledger.belief(quality.PAIR, name).mean

        self.flat = spending.shape(ledger, spending.FLAT)
        self.leading = spending.shape(ledger, spending.LEADING)
        self.exponent = spending.shape(ledger, spending.EXPONENT)
        self.overhead = spending.shape(ledger, spending.OVERHEAD)


def _agent_column(ledger: Ledger, agent_id: str) -> tuple[float, ...]:
    """The factors on its cost and time, the margins on the two, and how new it is."""
    memory = ledger.state.agents.get(agent_id)
    return (
        spending.factor(ledger, COST, agent_id),
        spending.factor(ledger, TIME, agent_id),
        spending.margin(ledger, COST, COST_NOISE, agent_id),
        spending.margin(ledger, TIME, TIME_NOISE, agent_id),
        max(1 - memory.outcomes / _AUDITIONS, 0.0) if memory else 1.0,
    )
