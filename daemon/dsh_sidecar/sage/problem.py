"""One routing question as arrays: what each agent would bring to each step."""

from math import log

import numpy as np

from dsh_sidecar.protocol.sage import Bid, ExecutionState, RouteInput, SageConfig, Weights
from dsh_sidecar.sage.catalog import Catalog, slowdown
from dsh_sidecar.sage.effects import Floats
from dsh_sidecar.sage.estimates import Estimates
from dsh_sidecar.sage.graph import run_order

# The layers of `Problem.table`. Those before `SCORE` add up over a plan's steps.
MEAN, RISK, UNCERTAINTY, BONUS, COST_MARGIN, TIME_MARGIN, SCORE, PRICE, DURATION = range(9)
# A plan is refused if its estimate, raised by its margin but by no more than this, passes a limit.
_LARGEST_MARGIN = 0.1

# What the default `weights.exploration` stands for: a bonus of so many standard deviations.
_OPTIMISM = 2.0
_DEFAULT_WEIGHTS = Weights()
# A bid of full confidence raises the expected score by 5%, and one of none lowers it by 12%.
_PER_CONFIDENCE = 0.17
_USUAL_CONFIDENCE = 0.7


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
        self.budget = task.budget or config.default_budget
        self.deadline = task.deadline_ms or config.default_deadline_ms
        self.agents = [catalog.agents[column] for column in allowed]
        self.ids = [agent.agent_id for agent in self.agents]
        self.has_incumbent = self.ids[0] == config.incumbent_id
        self.most_peers = config.collaborator_limit if self.has_incumbent else 0

        self.steps = run_order(task.requirements, set(self.state.completed_requirements))
        position = {step.name: row for row, step in enumerate(self.steps)}
        self.after = [
            sorted({position[name] for name in step.depends_on if name in position}) for step in self.steps
        ]
        whole = sum(step.weight for step in task.requirements)
        self.shares = [step.weight / whole for step in self.steps]
        self.length_effect = learned.per_log_steps * log(len(self.steps))

        columns = np.array(allowed)
        self.skills = skills = [step.needed_skill(catalog.rows) for step in self.steps]
        self.declared = catalog.declared.take([catalog.rows[skill] for skill in skills], 0).take(columns, 1)
        self.quotes = catalog.quotes.take(columns, 1)
        expected = learned.expect(skills, self.ids, self.declared, catalog.cards.take(columns, 1))
        score = expected.score
        for column, bid in self._bids(request):
            self.quotes[:, column] = bid.quoted_cost, bid.promised_latency_ms * slowdown(self.agents[column])
            boost = 1 + _PER_CONFIDENCE * (bid.confidence - _USUAL_CONFIDENCE)
            score[:, column] = np.minimum(score[:, column] * boost, 1.0)

        self.size = sum(self.shares)
        weight, minimum, share, span = np.array(
            [
                (share / self.size, step.minimum, share, share**learned.exponent)
                for share, step in zip(self.shares, self.steps, strict=True)
            ]
        ).T[:, :, None]
        self.table = table = np.zeros((9, *score.shape))
        table[MEAN] = table[SCORE] = score
        table[RISK] = np.maximum(minimum - score, 0.0) / np.maximum(minimum, 1e-9)
        table[UNCERTAINTY] = expected.score_sd
        if config.exploration:
            optimism = _OPTIMISM * config.weights.exploration / _DEFAULT_WEIGHTS.exploration
            table[BONUS] = (optimism * task.value) * expected.score_sd * (self.declared > 0)
        table[COST_MARGIN:SCORE] = expected.margins
        table[:SCORE] *= weight
        table[PRICE:] = np.exp(expected.log_factors) * self.quotes[:, None]
        table[PRICE] *= share
        table[DURATION] *= span
        # What each agent would come to in each layer if it did every step.
        self.alone = table.sum(1)
        self.limits = np.array([[self.budget], [self.deadline]])

    def overrun(self, used: Floats, margins: Floats) -> Floats:
        """Zero for each plan that may be chosen."""
        return excess(with_margin(used, margins))

    def _bids(self, request: RouteInput) -> list[tuple[int, Bid]]:
        """The last bid for this task of each agent that may take part."""
        if not request.bids:
            return []
        last = {bid.agent_id: bid for bid in request.bids if bid.task_id in (None, self.task.task_id)}
        return [(column, last[agent_id]) for column, agent_id in enumerate(self.ids) if agent_id in last]


def with_margin(estimates: Floats, margins: Floats) -> Floats:
    """What is held against a limit."""
    raised: Floats = estimates * (1 + np.minimum(margins, _LARGEST_MARGIN))
    return raised


def excess(used: Floats) -> Floats:
    """How far the limits are passed in all. `used` is the share of the budget, then of the deadline."""
    total: Floats = np.maximum(used - 1, 0.0).sum(0)
    return total
