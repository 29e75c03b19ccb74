"""The tools `sage_route_task`, `sage_orchestrate_task` and `sage_report_outcome`."""

import msgspec

from dsh_sidecar.bridge import arguments, guards, sage_wording
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.orchestration.planning import stays_with_caller
from dsh_sidecar.protocol.dsh import CallResult
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Orchestrate, Orchestrated, OrchestrationRef
from dsh_sidecar.protocol.routing import Reported, ReportOutcome, Routed, RouteTask
from dsh_sidecar.protocol.sage import RouteInput


async def route(call: ToolCall, request: arguments.Route) -> CallResult:
    routed = await _route(call, request)
    return _result(sage_wording.routed(routed.route_id, routed.decision), routed)


async def report(call: ToolCall, request: arguments.Report) -> CallResult:
    params = ReportOutcome(request.route_id, request.outcome, with_events=call.host.logs_events)
    reported = await call.host.shared.routing.report(params, call.session_id if call.facts.lineage else None)
    return _result(sage_wording.reported(reported), reported)


async def orchestrate(call: ToolCall, request: arguments.Orchestrate) -> CallResult:
    if not call.facts.lineage:
        raise SidecarError(
            "SAGE_ORCHESTRATION_PARENT_REQUIRED", "Only an agent in a dsh session can call this."
        )
    config = call.host.config
    cwd = guards.choose_directory(call.facts.lineage, config.cwd)
    # A call that is repeated after a daemon restart has been routed, and through the guards.
    admitted = await call.host.shared.deliveries.of_call(call.id)
    route_id = admitted.route_id if admitted else request.route_id
    is_left_to_caller, events = False, list[Event]()
    if request.task and not route_id:
        routed = await _route(call, RouteInput(request.task, request.bids, request.state))
        route_id, events = routed.route_id, routed.events
        is_left_to_caller = stays_with_caller(config, routed.decision)
    if not route_id or (request.task and request.route_id):
        raise SidecarError("SAGE_ROUTE_INVALID_INPUT", "Give either `task` or `routeId`.")

    orchestrations = call.host.shared.routing.orchestrations
    if not admitted and config.auto_orchestrate and not is_left_to_caller:
        guards.check_may_write(call.facts.lineage)
        plan = orchestrations.plan(route_id)
        question = sage_wording.approval_request(cwd, route_id, plan, local_only=config.local_only)
        if not await call.admit(question, route_id):
            return CallResult("Cancelled before anything was started.", stop_reason="aborted")
    params = Orchestrate(
        route_id=route_id,
        config=config.sage,
        request_id=call.id,
        session_id=call.session_id,
        children=True,
        with_events=call.host.logs_events,
        cwd=cwd,
        question_timeout_ms=call.question_timeout_ms(background=False),
        **config.run_options,
    )
    result = await call.wait(
        lambda: orchestrations.orchestrate(params, call.host.caller),
        lambda: orchestrations.cancel(OrchestrationRef(request_id=call.id)),
    )
    result = msgspec.structs.replace(result, events=events + result.events)
    return _result(sage_wording.orchestrated(result), result, settles=call.id)


async def _route(call: ToolCall, request: RouteInput) -> Routed:
    host = call.host
    params = RouteTask(
        request.task, request.bids, request.state, host.config.sage, with_events=host.logs_events
    )
    return await host.shared.routing.route(params)


def _result(text: str, answer: Routed | Reported | Orchestrated, settles: str | None = None) -> CallResult:
    value = msgspec.to_builtins(msgspec.structs.replace(answer, events=[]))
    return CallResult(text, value, settles=settles, events=answer.events)
