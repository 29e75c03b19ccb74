"""The `baro_control` tool. A session reaches only the runs that it started."""

import anyio

from dsh_sidecar.bridge import approvals, guards, run_wording
from dsh_sidecar.bridge.arguments import Control
from dsh_sidecar.bridge.delegation import CANCELLED, leave_running
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.protocol.dsh import CallResult
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import AnswerRun, DiffRun, DiscardRun, LandRun, ListRuns, Run, SendToStory

_RUNS_SHOWN = 20
# Every other action changes files, or tells an agent to.
_HARMLESS = ("status", "wait", "cancel", "diff")


async def control(call: ToolCall, arguments: Control) -> CallResult:
    host, shared, action = call.host, call.host.shared, arguments.action
    own = (await shared.runs.list(ListRuns(session_id=call.session_id, limit=1000, brief=True))).runs
    if action == "status" and not arguments.run_id:
        return CallResult(_listed(own), {"runIds": [run.run_id for run in own]})
    wanted = required(arguments.run_id, "run_id", action)
    run_id = _find(host.jobs.run_of(wanted) or wanted, own)
    if action not in _HARMLESS:
        guards.check_may_write(call.facts.lineage)
    if action == "diff":
        diff = await shared.runs.diff(DiffRun(run_id, path=arguments.path))
        return CallResult(run_wording.diff(diff, host.secrets()), {"runId": run_id})
    if action in ("land", "discard", "revise", "retry"):
        return await _review(call, arguments, await shared.runs.get(run_id))

    owed = await shared.deliveries.of_run(run_id)
    if owed:
        shared.in_transit.add(host.caller, call.id, owed.call_id)
    await _steer(call, arguments, run_id)
    run = await shared.runs.get(run_id)
    if run.question:
        host.questions_shown[run_id] = run.question.id
    await host.jobs.sync(run_id)
    done = f"The {action} was sent.\n" if action in ("answer", "message") else ""
    # dsh discards the result of a cancelled call.
    settles = owed.call_id if owed and run.outcome and not call.cancelled.is_set() else None
    return CallResult(done + run_wording.status(run), run_wording.facts(run), settles=settles)


async def _steer(call: ToolCall, arguments: Control, run_id: str) -> None:
    runs, action = call.host.shared.runs, arguments.action
    if action == "answer":
        question_id = arguments.question_id or call.host.questions_shown.get(run_id)
        await runs.answer(AnswerRun(run_id, required(arguments.text, "text", action), question_id))
    elif action == "message":
        story_id = required(arguments.story_id, "story_id", action)
        await runs.send(SendToStory(run_id, story_id, required(arguments.text, "text", action)))
    elif action == "cancel":
        await runs.cancel(run_id)
    elif action == "wait":
        await _wait_for_news(call, run_id, arguments.timeout_ms)


async def _review(call: ToolCall, arguments: Control, run: Run) -> CallResult:
    host, runs = call.host, call.host.shared.runs
    # The session may have had more access when it started the run.
    if not host.config.bridge.cwd:
        guards.choose_directory(call.facts.lineage, None, run.cwd)
    if arguments.action in ("revise", "retry"):
        return await _follow_up(call, arguments, run)
    if arguments.action == "discard":
        run = await runs.discard(DiscardRun(run.run_id))
    else:
        # Nobody is asked about a landing that will be refused, or that has been done.
        is_landable = run.outcome and (run.outcome.stop_reason == "completed" or arguments.force)
        if is_landable and run.review != "landed" and not await call.approve(approvals.of_landing(run)):
            return CANCELLED
        run = await runs.land(LandRun(run.run_id, force=arguments.force), host.caller.submitter())
    return CallResult(run_wording.reviewed(run), run_wording.facts(run))


async def _follow_up(call: ToolCall, arguments: Control, run: Run) -> CallResult:
    host = call.host
    revision = required(arguments.text, "text", "revise") if arguments.action == "revise" else None
    wanted = host.follow_up_of(run, call.id, revision=revision, lane=arguments.lane)
    # A call that is repeated after a daemon restart has been approved.
    if not await host.shared.deliveries.of_call(call.id):
        proposal = await host.shared.runs.check_follow_up(
            wanted, host.caller.submitter(), host.config.sage.agents
        )
        if not await call.admit(approvals.of_follow_up(run, proposal.settings, revision)):
            return CANCELLED
    return await leave_running(call, await host.start_follow_up(wanted))


def required(value: str | None, name: str, action: str) -> str:
    if value is None:
        raise SidecarError("INVALID_PARAMS", f"The action `{action}` needs `{name}`.")
    return value


def _find(prefix: str, own: list[Run]) -> str:
    matches = [run.run_id for run in own if run.run_id.startswith(prefix)]
    if len(matches) != 1:
        raise SidecarError("RUN_NOT_FOUND", f"{prefix!r} is not a run of this session.\n{_listed(own)}")
    return matches[0]


def _listed(own: list[Run]) -> str:
    if not own:
        return "This session has started no run."
    return "\n".join(
        ["This session's runs:", *(f"- {run_wording.summary(run)}" for run in own[:_RUNS_SHOWN])]
    )


async def _wait_for_news(call: ToolCall, run_id: str, timeout_ms: int | None) -> None:
    """A cancel or a time-out ends the wait, and leaves the run alone."""
    runs = call.host.shared.runs

    async def watch() -> None:
        with runs.feed.watch(run_id) as watcher:
            updates = aiter(watcher)
            while (await runs.get(run_id)).state not in ("waiting", "finished"):
                await anext(updates)

    async def give_up() -> None:
        waiting.cancel()

    with anyio.move_on_after(timeout_ms and timeout_ms / 1000) as waiting:
        await call.wait(watch, on_cancel=give_up, on_leave=give_up)
