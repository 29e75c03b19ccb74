"""The `baro` tool, and the subagent provider of the same name."""

import msgspec

from dsh_sidecar.bridge import guards, run_wording
from dsh_sidecar.bridge.arguments import Delegate, ProviderRequest
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.protocol.dsh import DSH_STARTED, CallRef, CallResult
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Origin, StartRun


async def provide(call: ToolCall, request: ProviderRequest) -> CallResult:
    if others := sorted({block.type for block in request.prompt} - {"text"}):
        raise SidecarError(
            "GOAL_INVALID",
            f"baro takes only text, and the prompt holds {', '.join(others)}. Put it in words.",
        )
    goal = "\n".join(block.text for block in request.prompt)
    return await delegate(call, Delegate(description=request.label or "", prompt=goal), request.cwd)


async def delegate(call: ToolCall, arguments: Delegate, requested_cwd: str | None = None) -> CallResult:
    host, shared, config = call.host, call.host.shared, call.host.config
    background = arguments.run_in_background
    request = StartRun(
        goal=arguments.prompt,
        label=arguments.description or None,
        origin=Origin(session_id=call.session_id, background=background),
        cwd=guards.choose_directory(call.facts.lineage, config.cwd, requested_cwd),
        request_id=call.id,
        question_timeout_ms=call.question_timeout_ms(background=background),
        **config.run_options,
    )
    submitter = host.caller.submitter()
    # A call that is repeated after a daemon restart has been through the guards.
    if not await shared.deliveries.of_call(call.id):
        guards.check_may_write(call.facts.lineage)
        await shared.supervisor.check(request, submitter, config.agents)
        if not await call.admit(run_wording.approval_request(request)):
            return CallResult("Cancelled before baro was started.", stop_reason="aborted")
    run = await shared.supervisor.start(request, submitter, config.agents)
    await host.caller.notify(DSH_STARTED, CallRef(call.id))

    if background and not call.cancelled.is_set():
        shared.carried.drop(host.caller, call.id)
        job_id = await host.jobs.sync(run.run_id)
        return CallResult(run_wording.started(run, job_id), {"runId": run.run_id, "jobId": job_id})

    run_id = run.run_id
    await host.jobs.sync(run_id)
    supervisor = shared.supervisor
    run = await call.wait(lambda: supervisor.wait(run_id), lambda: supervisor.cancel(run_id))
    await host.jobs.sync(run_id)
    assert run.outcome
    value = msgspec.to_builtins(run.outcome) | {
        "runId": run_id,
        "success": run.outcome.classification == "succeeded",
    }
    del value["text"]
    return CallResult(run_wording.status(run), value, run.outcome.stop_reason, settles=call.id)
