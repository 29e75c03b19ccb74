"""The tools `sage_route_task`, `sage_orchestrate_task` and `sage_report_outcome`."""

import msgspec

from dsh_sidecar.bridge import approvals, arguments, guards, sage_wording
from dsh_sidecar.bridge.delegation import CANCELLED
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.orchestration.planning import stays_with_caller
from dsh_sidecar.protocol.dsh import DSH_EARLY, CallResult, EarlyResult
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
    cwd = guards.choose_directory(call.facts.lineage, config.bridge.cwd)
    # A call that is repeated after a daemon restart has been routed, and through the guards.
    admitted = await call.host.shared.deliveries.of_call(call.id)
    route_id = admitted.route_id if admitted else request.route_id
    is_left_to_caller, events = False, list[Event]()
    if request.task and not route_id:
        routed = await _route(call, RouteInput(request.task, request.bids, request.state))
        route_id, events = routed.route_id, routed.events
        is_left_to_caller = stays_with_caller(config.sage, routed.decision)
    if not route_id or (request.task and request.route_id):
        raise SidecarError("SAGE_ROUTE_INVALID_INPUT", "Give either `task` or `routeId`.")

    orchestrations = call.host.shared.routing.orchestrations
    if not admitted and config.sage.auto_orchestrate and not is_left_to_caller:
        guards.check_may_write(call.facts.lineage)
        settings = await call.host.shared.runs.settings_in(cwd, config.run, call.host.caller.submitter())
        question = approvals.of_plan(cwd, route_id, orchestrations.plan(route_id), settings)
        if not await call.admit(question, route_id):
            return CANCELLED
    params = config.request(
        Orchestrate,
        route_id=route_id,
        config=config.sage,
        request_id=call.id,
        session_id=call.session_id,
        children=True,
        with_events=call.host.logs_events,
        cwd=cwd,
        question_timeout_ms=call.question_timeout_ms(background=False),
    )
    meanwhile = EarlyResult(call.id, CallResult(sage_wording.goes_on(route_id), {"routeId": route_id}))
    result = await call.wait(
        lambda: orchestrations.orchestrate(params, call.host.caller),
        on_cancel=lambda: orchestrations.cancel(OrchestrationRef(request_id=call.id)),
        on_leave=lambda: call.host.caller.notify(DSH_EARLY, meanwhile),
    )
    result = msgspec.structs.replace(result, events=events + result.events)
    text = sage_wording.orchestrated(result)
    if not call.left.is_set():
        return _result(text, result, settles=call.id)
    await call.host.jobs.announce_task(call.id, call.session_id, text, succeeded=result.status == "completed")
    return _result(text, result)


async def _route(call: ToolCall, request: RouteInput) -> Routed:
    host = call.host
    params = RouteTask(
        request.task, request.bids, request.state, host.config.sage, with_events=host.logs_events
    )
    return await host.shared.routing.route(params)


def _result(text: str, answer: Routed | Reported | Orchestrated, settles: str | None = None) -> CallResult:
    value = msgspec.to_builtins(msgspec.structs.replace(answer, events=[]))
    return CallResult(text, value, settles=settles, events=answer.events)
