"""The `baro_control` tool. A session reaches only the runs that it started."""

import anyio

from dsh_sidecar.bridge import guards, run_wording
from dsh_sidecar.bridge.arguments import Control
from dsh_sidecar.bridge.host import ToolCall
from dsh_sidecar.protocol.dsh import CallResult
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import AnswerRun, ListRuns, Run, SendToStory

_RUNS_SHOWN = 20


async def control(call: ToolCall, arguments: Control) -> CallResult:
    shared = call.host.shared
    supervisor = shared.supervisor
    own = (await supervisor.list(ListRuns(session_id=call.session_id, limit=1000, brief=True))).runs
    if arguments.action == "status" and not arguments.run_id:
        return CallResult(_listed(own), {"runIds": [run.run_id for run in own]})
    wanted = required(arguments.run_id, "run_id", arguments.action)
    run_id = _find(call.host.jobs.run_of(wanted) or wanted, own)
    owed = await shared.deliveries.of_run(run_id)
    if owed:
        shared.carried.take(call.host.caller, call.id, owed.call_id)

    done = ""
    if arguments.action in ("answer", "message"):
        guards.check_may_write(call.facts.lineage)
        text = required(arguments.text, "text", arguments.action)
        if arguments.action == "answer":
            await supervisor.answer(AnswerRun(run_id, text))
        else:
            await supervisor.send(
                SendToStory(run_id, required(arguments.story_id, "story_id", "message"), text)
            )
        done = f"The {arguments.action} was sent.\n"
    elif arguments.action == "cancel":
        await supervisor.cancel(run_id)
    elif arguments.action == "wait":
        await _wait_for_news(call, run_id, arguments.timeout_ms)

    run = await supervisor.get(run_id)
    await call.host.jobs.sync(run_id)
    # dsh discards the result of a cancelled call.
    settles = owed.call_id if owed and run.outcome and not call.cancelled.is_set() else None
    return CallResult(done + run_wording.status(run), {"runId": run_id, "state": run.state}, settles=settles)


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
    supervisor = call.host.shared.supervisor

    async def watch() -> None:
        with supervisor.feed.watch(run_id) as watcher:
            updates = aiter(watcher)
            while (await supervisor.get(run_id)).state not in ("waiting", "finished"):
                await anext(updates)

    async def give_up() -> None:
        waiting.cancel()

    with anyio.move_on_after(timeout_ms and timeout_ms / 1000) as waiting:
        await call.wait(watch, give_up)
