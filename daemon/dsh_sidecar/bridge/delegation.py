"""The `baro` tool, and the subagent provider of the same name."""

import anyio
import msgspec

from dsh_sidecar.bridge import approvals, guards, run_wording
from dsh_sidecar.bridge.arguments import Delegate, ProviderRequest
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.protocol.dsh import DSH_STARTED, CallRef, CallResult
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Origin, Run, StartRun

CANCELLED = CallResult("Cancelled before anything was done.", stop_reason="aborted")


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
    request = config.request(
        StartRun,
        goal=arguments.prompt,
        label=arguments.description or None,
        lane=arguments.lane,
        origin=Origin(session_id=call.session_id, background=background),
        cwd=guards.choose_directory(call.facts.lineage, config.bridge.cwd, requested_cwd),
        request_id=call.id,
        question_timeout_ms=call.question_timeout_ms(background=background),
    )
    runs, submitter, agents = shared.runs, host.caller.submitter(), config.sage.agents
    # A call that is repeated after a daemon restart has been through the guards.
    if not await shared.deliveries.of_call(call.id):
        guards.check_may_write(call.facts.lineage)
        settings = (await runs.check(request, submitter, agents)).settings
        if not await call.admit(approvals.of_run(request.goal, request.cwd, settings, background=background)):
            return CANCELLED
    run = await runs.start(request, submitter, agents)
    await host.caller.notify(DSH_STARTED, CallRef(call.id))
    if background and not call.cancelled.is_set():
        return await leave_running(call, run)

    async def stop_waiting() -> None:
        waiting.cancel()

    run_id = run.run_id
    await host.jobs.sync(run_id)
    with anyio.CancelScope() as waiting:
        await call.wait(
            lambda: runs.wait(run_id), on_cancel=lambda: runs.cancel(run_id), on_leave=stop_waiting
        )
    run = await runs.get(run_id)
    if run.outcome is None:
        return await leave_running(call, run)
    await host.jobs.sync(run_id)
    value = msgspec.to_builtins(run.outcome) | run_wording.facts(run)
    value["success"] = run.outcome.classification in ("succeeded", "untested")
    del value["text"]
    return CallResult(run_wording.status(run), value, run.outcome.stop_reason, settles=call.id)


async def leave_running(call: ToolCall, run: Run) -> CallResult:
    """The outcome will reach the session as its job's notice."""
    call.host.shared.in_transit.drop(call.host.caller, call.id)
    job_id = await call.host.jobs.sync(run.run_id)
    return CallResult(run_wording.started(run, job_id), run_wording.facts(run) | {"jobId": job_id})
