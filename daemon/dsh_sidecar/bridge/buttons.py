"""The panel's buttons. A person pressed them, so they reach any session's run and need no approval."""

import zlib

from dsh_sidecar.bridge.control import required
from dsh_sidecar.bridge.host import Host
from dsh_sidecar.protocol.dsh import Act
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.lanes import ResumeQueue
from dsh_sidecar.protocol.orchestration import ListOrchestrations, OrchestrationRef
from dsh_sidecar.protocol.runs import AnswerRun, DiscardRun, LandRun, Run


async def press(host: Host, act: Act) -> Run | None:
    """Returns the run that a review's button led to."""
    shared = host.shared
    if act.action == "dismiss":
        chosen = act.run_id or act.route_id
        shared.inbox.dismiss([chosen] if chosen else await _all_unseen(host))
    elif act.action == "resume":
        await _resume(host, act)
    elif act.action == "stop" and act.route_id:
        await shared.routing.orchestrations.cancel(OrchestrationRef(act.route_id))
    elif act.action != "reconnect":
        return await _act_on_run(host, act, required(act.run_id, "runId", act.action))
    return None


async def _act_on_run(host: Host, act: Act, run_id: str) -> Run | None:
    runs = host.shared.runs
    if act.action == "stop":
        await runs.cancel(run_id)
    elif act.action == "answer":
        await runs.answer(AnswerRun(run_id, required(act.text, "text", act.action), act.question_id))
    elif act.action == "land":
        return await runs.land(LandRun(run_id, force=act.force), host.caller.submitter())
    elif act.action == "discard":
        return await runs.discard(DiscardRun(run_id))
    else:
        text = required(act.text, "text", act.action) if act.action == "revise" else None
        # The same press from a second tab, or sent again to a new daemon, joins the first.
        request_id = f"panel-{act.action}-{run_id}-{zlib.crc32((text or '').encode())}"
        return await host.start_follow_up(
            host.follow_up_of(await runs.get(run_id), request_id, revision=text)
        )
    return None


async def _all_unseen(host: Host) -> list[str]:
    inbox = host.shared.inbox
    orchestrations = await host.shared.routing.orchestrations.list(ListOrchestrations(limit=1000))
    return [run.run_id for run in await inbox.unseen_runs()] + inbox.unseen_routes(orchestrations)


async def _resume(host: Host, act: Act) -> None:
    """A run's button lifts only what holds that run."""
    runs, submitter, config = host.shared.runs, host.caller.submitter(), host.config
    lanes = [act.lane]
    if act.run_id:
        runs.supply(config.run, submitter, config.sage.agents)
        hold = (await runs.get(act.run_id)).hold
        if hold is None or hold.reason == "after":
            return
        if hold.reason == "credentials":
            raise SidecarError("ENV_INVALID", f"dsh cannot supply it. {hold.text}")
        lanes = [*hold.names] or [None]
    for lane in lanes:
        await runs.resume(ResumeQueue(lane), submitter)
