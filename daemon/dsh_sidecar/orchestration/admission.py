"""What a call of `sage.orchestrate` asks for: a new plan, or one that was routed earlier."""

from dataclasses import dataclass

from dsh_sidecar.learning.learners import PERSISTENCE_UNCERTAIN, cannot_write
from dsh_sidecar.learning.routes import Routes, new_route_id, route_event
from dsh_sidecar.orchestration.logs import Plans
from dsh_sidecar.orchestration.planning import runnable_route, stays_with_caller
from dsh_sidecar.orchestration.records import Brief, Round, brief_of
from dsh_sidecar.orchestration.terms import Terms, renewed_terms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Continuation, Orchestrate, Orchestrated
from dsh_sidecar.protocol.sage import RouteInput, SageConfig
from dsh_sidecar.sage.validation import check_config


@dataclass
class Proposal:
    brief: Brief
    first: Round
    terms: Terms
    events: list[Event]
    persistence_fault: str | None = None


def check_params(params: Orchestrate) -> None:
    if (params.task is None) == (params.route_id is None):
        raise SidecarError(
            "SAGE_ROUTE_INVALID_INPUT",
            "Give either `task`, for a new plan, or `routeId`, to run or resume one.",
        )
    if params.config:
        check_config(params.config)


async def propose(params: Orchestrate, environ: dict[str, str], routes: Routes, plans: Plans) -> Proposal:
    if params.task is None:
        return _recall(params, environ, plans)
    config, request = params.config or SageConfig(), RouteInput(params.task, params.bids, params.state)
    route = await runnable_route(routes, config, request, params.learner, children=params.children)
    brief = brief_of(new_route_id(), params.learner, request, config)
    event = route_event(brief.route_id, params.task.task_id, params.learner, route.decision, route.plan)
    terms = renewed_terms(Terms(params, config, None, []), params, environ)
    proposal = Proposal(
        brief, Round(route.decision, route.plan), terms, [event] if params.with_events else []
    )
    try:
        await routes.save(event)
    except SidecarError as error:
        if error.code != PERSISTENCE_UNCERTAIN:
            raise
        proposal.persistence_fault = error.message
    return proposal


def answer_without_running(proposal: Proposal, plans: Plans) -> Orchestrated | None:
    """`planned` or `self`."""
    brief, decision, config = proposal.brief, proposal.first.decision, proposal.terms.config
    answer = Orchestrated(brief.route_id, "planned", [], decision, events=proposal.events)
    fault = proposal.persistence_fault
    if not config.auto_orchestrate:
        try:
            plans.keep(brief, proposal.first)
        except OSError as error:
            fault = cannot_write(error).message
    elif stays_with_caller(config, decision):
        answer.status = "self"
        answer.continuation = Continuation("self", proposal.terms.params.session_id or config.incumbent_id)
        plans.forget(brief.route_id)
    else:
        return None
    answer.diagnostic, answer.persistence_uncertain = fault, fault is not None
    return answer


def _recall(params: Orchestrate, environ: dict[str, str], plans: Plans) -> Proposal:
    if not (found := plans.find(params.route_id or "")):
        raise SidecarError(
            "SAGE_ROUTE_NOT_FOUND",
            f"There is no plan {params.route_id!r} to run. A plan is kept for a day, or until its outcome is "
            "reported. Pass the `task` to route it again.",
        )
    brief, first = found
    return Proposal(
        brief, first, renewed_terms(Terms(params, brief.config, None, brief.env_names), params, environ), []
    )
