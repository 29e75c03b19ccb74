"""One routing question as arrays: what each agent would bring to each step."""

from math import log

import numpy as np

from dsh_sidecar.protocol.sage import Bid, ExecutionState, RouteInput, SageConfig, Weights
from dsh_sidecar.sage.catalog import Catalog, slowdown
from dsh_sidecar.sage.estimates import Estimates
from dsh_sidecar.sage.graph import run_order

# The layers of `Problem.table`. Those before `SCORE` add up over a plan's steps.
MEAN, RISK, UNCERTAINTY, BONUS, WORK, COST_MARGIN, TIME_MARGIN, SCORE, DURATION = range(9)

# What the default `weights.exploration` stands for: so many standard deviations, and an audition.
_OPTIMISM = 1.0
_OPTIMISM_HALF_LIFE = 300.0
_AUDITION = 0.15
_DEFAULT_WEIGHTS = Weights()
# A bid of full confidence raises the expected score by 5%, and one of none lowers it by 12%.
_PER_CONFIDENCE = 0.17
_USUAL_CONFIDENCE = 0.7
# Keeps the ratios of absurdly small inputs finite.
_TINY = 1e-100


class Problem:
    """Rows are the unfinished steps in running order. Columns are the agents that may take part."""

    def __init__(
        self,
        config: SageConfig,
        catalog: Catalog,
        allowed: list[int],
        request: RouteInput,
        learned: Estimates,
    ) -> None:
        self.config, self.learned = config, learned
        self.task = task = request.task
        self.state = request.state or ExecutionState()
        self.budget = max(task.budget or config.default_budget, _TINY)
        self.deadline = max(task.deadline_ms or config.default_deadline_ms, _TINY)
        self.agents = [catalog.agents[column] for column in allowed]
        self.ids = [agent.agent_id for agent in self.agents]
        self.has_incumbent = self.ids[0] == config.incumbent_id
        self.most_peers = config.collaborator_limit if self.has_incumbent else 0

        self.steps = run_order(task.requirements, set(self.state.completed_requirements))
        position = {step.name: row for row, step in enumerate(self.steps)}
        self.after = [[position[name] for name in step.depends_on if name in position] for step in self.steps]
        whole = sum(step.weight for step in task.requirements)
        self.shares = [min(max(step.weight / whole, _TINY), 1.0) for step in self.steps]
        self.length_effect = learned.per_log_steps * log(len(self.steps))

        columns = np.array(allowed)
        skills = [step.needed_skill for step in self.steps]
        self.declared = catalog.declared.take([catalog.rows[skill] for skill in skills], 0).take(columns, 1)
        self.quotes = catalog.quotes.take(columns, 1)
        known = learned.skills.columns(self.ids)
        score, sd = learned.skills.expect(learned.skills.rows(skills)[:, None], known, self.declared)
        for column, bid in self._bids(request):
            self.quotes[:, column] = bid.quoted_cost, bid.promised_latency_ms * slowdown(self.agents[column])
            boost = 1 + _PER_CONFIDENCE * (bid.confidence - _USUAL_CONFIDENCE)
            score[:, column] = np.minimum(score[:, column] * boost, 1.0)

        traits = learned.agents.take(known, 1)
        price, pace = self.quotes * traits[:2]
        size = sum(self.shares)
        self.fee = price * (learned.flat * size)
        self.leading_fee = float(price[0]) * learned.leading * size
        weight, minimum, workload, span = np.array(
            [
                (share / size, max(step.minimum, _TINY), share * (1 - learned.flat), share**learned.exponent)
                for share, step in zip(self.shares, self.steps, strict=True)
            ]
        ).T[:, :, None]
        self.table = table = np.zeros((9, *score.shape))
        table[MEAN] = table[SCORE] = score
        table[RISK] = np.maximum(1 - score / minimum, 0.0)
        table[UNCERTAINTY] = sd
        if config.exploration:
            optimism = _OPTIMISM / (1 + learned.outcomes / _OPTIMISM_HALF_LIFE) ** 0.5
            hope = (optimism * sd + _AUDITION * traits[4]) * (self.declared > 0)
            table[BONUS] = hope * (task.value * config.weights.exploration / _DEFAULT_WEIGHTS.exploration)
        table[COST_MARGIN : TIME_MARGIN + 1] = traits[2:4, None]
        table[:SCORE] *= weight
        table[WORK] = workload * price
        table[DURATION] = span * pace

    def _bids(self, request: RouteInput) -> list[tuple[int, Bid]]:
        """The last bid for this task of each agent that may take part."""
        if not request.bids:
            return []
        last = {bid.agent_id: bid for bid in request.bids if bid.task_id in (None, self.task.task_id)}
        return [(column, last[agent_id]) for column, agent_id in enumerate(self.ids) if agent_id in last]
