"""Finds the plan that a call asks for, among those that its caller can run."""

from dsh_sidecar.clock import now_ms
from dsh_sidecar.learning.routes import NO_ROUTE, Routes, has_unskilled_owner, new_route_id, without
from dsh_sidecar.orchestration.logs import KeptRoutes
from dsh_sidecar.orchestration.records import Brief, Round, reread
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.orchestration.submission import Submission
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Orchestrate
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.sage import Decision, RouteInput, SageConfig


def child_agents(config: SageConfig) -> set[str]:
    return {agent.agent_id for agent in config.agents if not agent.is_baro}


def needs_children(config: SageConfig, decision: Decision) -> bool:
    return bool(child_agents(config).intersection(decision.assignments.values()))


def stays_with_caller(config: SageConfig, decision: Decision) -> bool:
    """An incumbent that is a baro lane is not the caller, so its plan is run."""
    return decision.mode == "self" and needs_children(config, decision)


async def first_state(routes: Routes, kept: KeptRoutes, params: Orchestrate, caller: Caller) -> State:
    """Routes the call's task, or recalls the route that it names."""
    if params.task:
        submission = Submission(params, SageConfig(), []).renewed(params, caller)
        request = RouteInput(params.task, params.bids, params.state)
        brief = Brief.of(new_route_id(), params.learner, request, submission.config)
        return State(
            brief, await next_round(routes, submission, request, params.learner), submission, now_ms()
        )
    if not (found := kept.find(params.route_id or "")):
        raise SidecarError(
            "SAGE_ROUTE_NOT_FOUND",
            f"There is no plan {params.route_id!r} to run. A plan is kept for a day, or until its outcome is "
            "reported. Pass the `task` to route it again.",
        )
    brief, first = found
    earlier = Submission(params, reread(brief.config, SageConfig), brief.env_names)
    return State(brief, first, earlier.renewed(params, caller), now_ms())


async def next_round(routes: Routes, submission: Submission, request: RouteInput, learner: str) -> Round:
    """A caller that can start no children gets baro lanes, or else the work back."""
    config = submission.config

    async def decide(left_out: set[str]) -> Round:
        route = await routes.decide(without(config, left_out), request, learner)
        return Round(route.decision, route.plan)

    everyone, children = {agent.agent_id for agent in config.agents}, child_agents(config)
    if submission.params.children or not config.auto_orchestrate or children == everyone:
        return await decide(set())
    best = await decide(children - {config.incumbent_id})
    if best.decision.mode == "self" or not needs_children(config, best.decision):
        return best
    for left_out in (children, everyone - {config.incumbent_id}):
        try:
            if not has_unskilled_owner((other := await decide(left_out)).plan):
                return other
        except SidecarError as error:
            if error.code != NO_ROUTE:
                raise
    return best
