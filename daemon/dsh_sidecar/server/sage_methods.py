"""The `sage.*` methods."""

import msgspec

from dsh_sidecar.learning import transfer
from dsh_sidecar.orchestration.service import Routing
from dsh_sidecar.protocol import children, orchestration, routing
from dsh_sidecar.protocol.orchestration import ListOrchestrations, OrchestrationList
from dsh_sidecar.protocol.rpc import Caller, Empty, Endpoint, Method, P, R
from dsh_sidecar.sage.validation import explain_invalid


def endpoints(service: Routing) -> list[Endpoint]:
    learning, orchestrations = service.learning, service.orchestrations

    async def reset(params: routing.LearnerRef, caller: Caller) -> routing.Revision:
        return routing.Revision(await transfer.reset(learning, params.learner))

    async def list_orchestrations(params: ListOrchestrations, caller: Caller) -> OrchestrationList:
        return OrchestrationList(await orchestrations.list(params))

    async def watch(params: Empty, caller: Caller) -> OrchestrationList:
        lists = orchestrations.watch()

        async def forward() -> None:
            async for views in lists:
                await caller.notify(orchestration.SAGE_CHANGED, OrchestrationList(views))

        first = await anext(lists)
        caller.attach(forward)
        return OrchestrationList(first)

    async def usage(params: children.ReportUsage, caller: Caller) -> Empty:
        orchestrations.note_usage(params)
        return Empty()

    return [
        _with_sage_codes(routing.SAGE_ROUTE).served_by(lambda params, caller: service.route(params)),
        _with_sage_codes(routing.SAGE_REPORT).served_by(lambda params, caller: service.report(params)),
        _with_sage_codes(routing.SAGE_STATS).served_by(lambda params, caller: service.stats(params)),
        _with_sage_codes(orchestration.SAGE_ORCHESTRATE).served_by(orchestrations.orchestrate),
        routing.SAGE_EXPORT.served_by(lambda params, caller: transfer.export(learning, params.learner)),
        routing.SAGE_IMPORT.served_by(lambda params, caller: transfer.import_learning(learning, params)),
        routing.SAGE_RESET.served_by(reset),
        orchestration.SAGE_GET.served_by(lambda params, caller: orchestrations.get(params)),
        orchestration.SAGE_CANCEL.served_by(lambda params, caller: orchestrations.cancel(params)),
        orchestration.SAGE_LIST.served_by(list_orchestrations),
        orchestration.SAGE_WATCH.served_by(watch),
        children.SAGE_USAGE.served_by(usage),
    ]


def _with_sage_codes(method: Method[P, R]) -> Method[P, R]:
    return msgspec.structs.replace(method, explain_invalid=explain_invalid)
