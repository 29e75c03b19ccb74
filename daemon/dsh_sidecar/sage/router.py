"""SAGE's question: go on alone, hand off, or lead a team, and who does which step?"""

from typing import NamedTuple

import msgspec

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import Decision, Exclusion, RouteInput, SageConfig
from dsh_sidecar.sage.catalog import Catalog
from dsh_sidecar.sage.decision import abridged, beyond_limits, decide, record
from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.problem import Problem
from dsh_sidecar.sage.search import search
from dsh_sidecar.sage.validation import check_config, check_input


class Route(NamedTuple):
    decision: Decision
    plan: PlanRecord


class Router:
    """Holds a catalog and no learning. The same question and learner always give the same answer."""

    def __init__(self, config: SageConfig) -> None:
        check_config(config)
        self._config = config
        self._catalog = Catalog(config.agents, config.incumbent_id)

    def route(self, request: RouteInput, learner: Learner) -> Route:
        """Raises SAGE_ROUTE_NO_ELIGIBLE_AGENT, with `excluded` and `nearest`, when no plan fits."""
        catalog = self._catalog
        check_input(request, catalog.columns, catalog.rows)
        failed = request.state.failed_agents if request.state else []
        allowed, excluded = catalog.screen(request.task.required_permissions, failed)
        if not allowed:
            raise _no_plan(excluded, None)
        problem = Problem(self._config, catalog, allowed, request, learner.estimates)
        ranked = search(problem)
        best, plan = ranked[0], record(problem, ranked[0])
        if best.overrun:
            nearest = decide(problem, ranked, plan, excluded)
            raise _no_plan(excluded + beyond_limits(problem, frozenset(), alone=True), nearest)
        excluded += beyond_limits(problem, best.team, alone=False)
        decision = decide(problem, ranked, plan, excluded)
        if unnamed := [
            each.name for each in problem.steps if not each.skill and each.name not in catalog.rows
        ]:
            decision.explanation += f"; taken as general work, for want of a `skill`: {abridged(unnamed)}"
        if strays := [repr(bid.agent_id) for bid in request.bids if bid.agent_id not in catalog.columns]:
            decision.explanation += f"; ignored the bids of unknown agents: {abridged(strays)}"
        return Route(decision, plan)


def _no_plan(excluded: list[Exclusion], nearest: Decision | None) -> SidecarError:
    reasons = abridged([f"{each.agent_id} {each.detail}" for each in excluded], "; ")
    advice = "Add an agent that may do it, or drop a required permission."
    if nearest:
        advice = (
            f"The nearest plan costs {nearest.cost:.4g} and takes {nearest.latency_ms:.0f} ms; "
            "set `budget` and `deadlineMs` more than 10% above that, or make the task smaller."
        )
    return SidecarError(
        "SAGE_ROUTE_NO_ELIGIBLE_AGENT",
        f"No plan fits: {reasons}. {advice}",
        excluded=msgspec.to_builtins(excluded),
        nearest=msgspec.to_builtins(nearest),
    )
