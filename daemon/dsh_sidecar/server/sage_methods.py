"""The `sage.*` methods."""

import msgspec

from dsh_sidecar.learning import transfer
from dsh_sidecar.orchestration.service import Routing
from dsh_sidecar.protocol import children, orchestration, routing
from dsh_sidecar.protocol.orchestration import ListOrchestrations, OrchestrationList
from dsh_sidecar.protocol.rpc import Caller, Empty, Handler, Method
from dsh_sidecar.sage.validation import explain_invalid


def handlers(service: Routing) -> dict[Method, Handler]:
    learning, orchestrations = service.learning, service.orchestrations

    async def reset(params: routing.LearnerRef, caller: Caller) -> routing.Revision:
        return routing.Revision(await transfer.reset(learning, params.learner))

    async def list_orchestrations(params: ListOrchestrations, caller: Caller) -> OrchestrationList:
        return OrchestrationList(await orchestrations.list(params))

    async def watch(params: Empty, caller: Caller) -> OrchestrationList:
        lists = orchestrations.watch()

        async def forward() -> None:
            async for views in lists:
                await caller.notify(orchestration.SAGE_CHANGED.name, OrchestrationList(views))

        first = await anext(lists)
        caller.attach(forward)
        return OrchestrationList(first)

    async def usage(params: children.ReportUsage, caller: Caller) -> Empty:
        orchestrations.note_usage(params)
        return Empty()

    return {
        _with_sage_codes(routing.SAGE_ROUTE): lambda params, caller: service.route(params),
        _with_sage_codes(routing.SAGE_REPORT): lambda params, caller: service.report(params),
        _with_sage_codes(routing.SAGE_STATS): lambda params, caller: service.stats(params),
        _with_sage_codes(orchestration.SAGE_ORCHESTRATE): orchestrations.orchestrate,
        routing.SAGE_EXPORT: lambda params, caller: transfer.export(learning, params.learner),
        routing.SAGE_IMPORT: lambda params, caller: transfer.import_learning(learning, params),
        routing.SAGE_RESET: reset,
        orchestration.SAGE_GET: lambda params, caller: orchestrations.get(params),
        orchestration.SAGE_CANCEL: lambda params, caller: orchestrations.cancel(params),
        orchestration.SAGE_LIST: list_orchestrations,
        orchestration.SAGE_WATCH: watch,
        children.SAGE_USAGE: usage,
    }


def _with_sage_codes(method: Method) -> Method:
    return msgspec.structs.replace(method, explain_invalid=explain_invalid)
