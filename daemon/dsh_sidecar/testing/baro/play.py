"""One run from intake to `done`, in baro's order of events."""

import json
import os
import sys
import time
from pathlib import Path

from dsh_sidecar.testing.baro import endings
from dsh_sidecar.testing.baro.execution import Execution
from dsh_sidecar.testing.baro.host import GATE_POLL_SECONDS, Host, timestamp
from dsh_sidecar.testing.baro.processes import Worker, leave_stubborn_process
from dsh_sidecar.testing.baro.repository import start_branch
from dsh_sidecar.testing.baro.scenario import Replay


def play(host: Host) -> None:
    if host.scenario.stubborn:
        leave_stubborn_process(host)
    if host.scenario.replay:
        _replay(host, host.scenario.replay)
    _intake(host)
    _architect(host)

    started = time.time()
    audit_log = Path.home() / ".baro" / "runs" / f"{host.invocation.cwd.name}-{int(started)}.jsonl"
    audit_log.parent.mkdir(parents=True, exist_ok=True)
    _audit(audit_log, "run_started")
    verdict = _orchestrate(host)
    if host.scenario.ending == "no_result":
        sys.exit("Error: Orchestrator terminated: orchestrator exited with code signal")
    _audit(
        audit_log,
        "run_completed",
        success=verdict.reason is None,
        abortReason=verdict.reason,
        completedStories=verdict.merged,
        verificationStatus=verdict.check and verdict.check["status"],
    )
    if host.scenario.ending == "done_lost":
        sys.exit("Error: Orchestrator terminated: orchestrator exited with code 1")

    story_count = 0 if host.scenario.ending == "planning_failed" else len(host.scenario.stories)
    host.emit("story_diff", id="(run)", files=[])
    host.emit("done", **verdict.done_fields(story_count, int(time.time() - started)))
    host.pass_through("exit")
    sys.exit(verdict.reason and f"Error: {verdict.reason}")


def _replay(host: Host, replay: Replay) -> None:
    for line in Path(replay.path).read_bytes().splitlines(keepends=True):
        host.write(line)
        host.pause(host.scenario.pace)
    print(replay.stderr, end="", file=sys.stderr, flush=True)
    host.pass_through("exit")
    while replay.exit_code is None:
        host.pause(3600)
    sys.exit(max(replay.exit_code, 0))


def _intake(host: Host) -> None:
    worker = Worker(host, "intake", watchful=False)
    host.pass_through("intake")
    worker.dismiss()
    if host.scenario.ending == "not_logged_in":
        sys.exit("Error: conversation failed: Invalid API key · Please run /login")
    if host.scenario.question:
        _ask(host, host.scenario.question)


def _ask(host: Host, question: str) -> None:
    session, request = f"session-{host.record.id}", f"request-{host.record.id}-1"
    message = "One thing changes the scope."
    host.emit(
        "conversation_response",
        session_id=session,
        request_id=request,
        kind="clarify",
        message=message,
        questions=[{"id": "q1", "text": question}],
    )
    host.emit("conversation_needs_input", session_id=session, after_request_id=request)
    while (session, request) not in host.answered:
        if host.record.stdin_closed:
            host.emit(
                "conversation_clarification_resolved", session_id=session, attempt=1, clarification=message
            )
            return
        host.pause(GATE_POLL_SECONDS)


def _architect(host: Host) -> None:
    worker = Worker(host, "architect", watchful=False)
    host.emit("story_log", id="plan", line="validating the candidate goal against repository evidence")
    host.emit("architect_start")
    host.pass_through("architect")
    worker.dismiss()
    host.emit(
        "conversation_response",
        session_id=f"session-{host.record.id}",
        request_id=f"request-{host.record.id}-2",
        kind="ready",
        message="The goal is clear.",
        questions=[],
    )
    host.emit("architect_complete")


def _orchestrate(host: Host) -> endings.Verdict:
    scenario = host.scenario
    branch = host.record.branch = start_branch(host.invocation.cwd, host.invocation.goal)
    _open_plan(host, branch)
    if scenario.ending == "planning_failed":
        return endings.planning_failed()
    added = [{"id": s.id, "title": s.title, "depends_on": s.depends_on} for s in scenario.stories]
    reason = "progressive planner admitted fragment f1"
    host.emit("replan", source="agent:planner:1", reason=reason, added=added, removed=[], rewired=[])

    execution = Execution(host, branch)
    execution.run()
    if execution.failed:
        unstarted = [s.id for s in scenario.stories if s.id not in (*execution.merged, *execution.failed)]
        return endings.stories_incomplete(scenario.ending, execution.merged, execution.failed, unstarted)
    verdict = endings.all_merged(scenario.ending, execution.merged)
    _finalize(host, verdict)
    return verdict


def _open_plan(host: Host, branch: str) -> None:
    worker = Worker(host, "planner", watchful=True)
    project = host.invocation.cwd.name
    host.emit("init", protocol=3, project=project, stories=[], runner="host", mode="parallel", mode_reason="")
    host.emit("dag", levels=[])
    if host.invocation.local_only:
        print(f"[git] local-only — not pushing {branch}", file=sys.stderr)
        host.emit("story_log", id="_git", line=f"[git] local-only; not pushing {branch}")
    else:
        host.emit("story_log", id="_git", line=f"[git] pushed -u origin {branch}")
    host.emit("progress", completed=0, total=0, percentage=100)
    host.book_usage("planner")
    host.pass_through("planning")
    worker.dismiss()


def _finalize(host: Host, verdict: endings.Verdict) -> None:
    worker = Worker(host, "verify", watchful=True)
    host.emit("activity", id="_verify", kind="test", text="Verifying the fully integrated run")
    host.pass_through("finalizing")
    worker.dismiss()
    status = verdict.check and verdict.check["status"]
    host.emit("story_log", id="_verify", line=f"[verify/{status}] npm run test: {status}")
    if host.scenario.ending == "push_failed":
        host.emit("push_status", id="_git", success=False, error="Rebase conflict detected, push skipped")
    elif not host.invocation.local_only:
        host.emit("push_status", id="_git", success=True, error=None)
        host.emit("finalize_start")
        host.emit("finalize_complete", pr_url=host.scenario.pr_url)


def _audit(log: Path, item_type: str, **data: object) -> None:
    known = {name: value for name, value in data.items() if value is not None}
    item = {"type": item_type, "data": {"runId": os.environ.get("BARO_RUN_ID", "run"), **known}}
    with log.open("a") as file:
        print(json.dumps({"ts": timestamp(), "source": "orchestrator", "item": item}), file=file)
