"""Finds a plan that this caller can run, and refuses one that it cannot before anything starts."""

from typing import TYPE_CHECKING

from dsh_sidecar.learning.rests import without
from dsh_sidecar.learning.routes import NO_ROUTE, Routes, has_unskilled_owner
from dsh_sidecar.orchestration import prompts
from dsh_sidecar.orchestration.ledger import Ledger
from dsh_sidecar.orchestration.terms import POLICY_VIOLATION, Terms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import Decision, RouteInput, SageConfig
from dsh_sidecar.runs.supervisor import Supervisor

if TYPE_CHECKING:
    from dsh_sidecar.sage.router import Route


def needs_children(config: SageConfig, decision: Decision) -> bool:
    return bool(_children(config).intersection(decision.assignments.values()))


def stays_with_caller(config: SageConfig, decision: Decision) -> bool:
    """An incumbent that is a baro lane is not the caller, so its plan is run."""
    return decision.mode == "self" and needs_children(config, decision)


async def runnable_route(
    routes: Routes, config: SageConfig, request: RouteInput, learner: str, *, children: bool
) -> "Route":
    """A caller that can start no children gets baro lanes, or else the work back."""
    if children or not config.auto_orchestrate or not any(agent.is_baro for agent in config.agents):
        return await routes.decide(config, request, learner)
    with_caller = without(config, _children(config) - {config.incumbent_id})
    route = await routes.decide(with_caller, request, learner)
    if route.decision.mode == "self" or not needs_children(config, route.decision):
        return route
    for catalog in (without(config, _children(config)), _caller_alone(config)):
        try:
            other = await routes.decide(catalog, request, learner)
            if not has_unskilled_owner(other.plan):
                return other
        except SidecarError as error:
            if error.code != NO_ROUTE:
                raise
    return route


def check_runnable(ledger: Ledger, terms: Terms, supervisor: Supervisor, *, has_host: bool) -> None:
    if not terms.config.auto_orchestrate:
        raise SidecarError(POLICY_VIOLATION, "`autoOrchestrate` is now off. Turn it on to resume, or cancel.")
    assignments = ledger.rounds[-1].decision.assignments
    waiting = {name: agent for name, agent in assignments.items() if not _needs_no_start(ledger, name)}
    if not has_host and (agents := ", ".join(sorted(_children(terms.config).intersection(waiting.values())))):
        raise SidecarError(
            "SAGE_ORCHESTRATION_UNAVAILABLE",
            f"The plan gives work to {agents}, which only dsh can start. Run it from dsh, or use baro lanes.",
        )
    for name, agent_id in waiting.items():
        if (lane := terms.agent(agent_id)) and lane.is_baro:
            terms.check_credentials()
            start = terms.run_request(
                lane, ledger.brief.route_id, prompts.baro_goal(ledger, name), name, None
            )
            supervisor.check(start, terms.environ or {})


def _needs_no_start(ledger: Ledger, name: str) -> bool:
    attempt = ledger.current(name)
    return bool(attempt and (attempt.result or attempt.run_id))


def _children(config: SageConfig) -> set[str]:
    return {agent.agent_id for agent in config.agents if not agent.is_baro}


def _caller_alone(config: SageConfig) -> SageConfig:
    return without(config, {agent.agent_id for agent in config.agents} - {config.incumbent_id})
