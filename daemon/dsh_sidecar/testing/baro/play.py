"""One run from intake to `done`, in baro's order of events."""

import sys
from pathlib import Path

from dsh_sidecar.testing.baro import endings
from dsh_sidecar.testing.baro.execution import Execution
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.integration import Integration
from dsh_sidecar.testing.baro.newer import NewerIntegration
from dsh_sidecar.testing.baro.processes import Worker, leave_stubborn_process
from dsh_sidecar.testing.baro.publishing import announce_branch, publish
from dsh_sidecar.testing.baro.record import GATE_POLL_SECONDS
from dsh_sidecar.testing.baro.reporting import Report, measure
from dsh_sidecar.testing.baro.scenario import Replay, Story
from dsh_sidecar.testing.baro.verification import Check, detect_commands, verify

# The review of the goal gives up on a larger diff.
_REVIEWABLE_BYTES = 256 * 1024


def play(host: Host) -> None:
    if host.scenario.stubborn:
        leave_stubborn_process(host)
    if host.scenario.replay:
        _replay(host, host.scenario.replay)
    integration = NewerIntegration(host) if host.generation == "newer" else Integration(host)
    if not integration.saved_plan:
        _intake(host)
        _architect(host)

    integration.open()
    report = Report(integration)
    verdict = _orchestrate(host, integration, report)
    publish(integration, verdict)
    if host.scenario.ending == "no_result":
        sys.exit("Error: Orchestrator terminated: orchestrator exited with code signal")
    report.audit_verdict(verdict)
    changes = measure(integration)
    integration.close(verdict)
    report.emit_done(verdict, changes)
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
    if refusal := host.scenario.refusal_at_intake():
        sys.exit(endings.intake_failed(refusal, host.invocation.llm))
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
    host.log("plan", "validating the candidate goal against repository evidence")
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


def _orchestrate(host: Host, integration: Integration, report: Report) -> endings.Verdict:
    if stories := integration.saved_plan:
        host.emit("plan_ready", stories=len(stories))
        _initialize(host, integration, stories)
    elif (stories := _plan(host, integration)) is None:
        return endings.planning_failed()

    execution = Execution(host, integration, stories)
    execution.run()
    if execution.failed:
        for story in stories:
            if story.id in execution.failed:
                report.audit_agent_error(story)
        unstarted = [s.id for s in stories if s.id not in (*integration.passed, *execution.failed)]
        return endings.stories_incomplete(execution.merged, execution.failed, unstarted)

    worker = Worker(host, "verify", watchful=True)
    host.emit("activity", id="_verify", kind="test", text="Verifying the fully integrated run")
    host.pass_through("finalizing")
    checks = _checks(host, integration.tree, stories)
    worker.dismiss()
    written = sum(len(content or "") for story in stories for content in story.files.values())
    ending = "contract_open" if written > _REVIEWABLE_BYTES else host.scenario.ending
    verdict = endings.all_merged(ending, execution.merged, checks, newer=host.generation == "newer")
    results = ", ".join(f"{check.command}: {check.status}" for check in checks)
    host.log("_verify", f"[verify/{verdict.verification}] {results}")
    return verdict


def _plan(host: Host, integration: Integration) -> list[Story] | None:
    worker = Worker(host, "planner", watchful=True)
    integration.save_plan([])
    _initialize(host, integration, [])
    host.book_usage("planner")
    host.pass_through("planning")
    worker.dismiss()
    if host.scenario.ending == "planning_failed":
        return None
    stories = host.scenario.plan(host.invocation.goal)
    integration.save_plan(stories)
    reason = "progressive planner admitted fragment f1"
    host.emit(
        "replan", source="agent:planner:1", reason=reason, added=_listed(stories), removed=[], rewired=[]
    )
    return stories


def _initialize(host: Host, integration: Integration, stories: list[Story]) -> None:
    project, listed = host.invocation.cwd.name, _listed(stories)
    host.emit(
        "init", protocol=3, project=project, stories=listed, runner="host", mode="parallel", mode_reason=""
    )
    host.emit("dag", levels=[])
    announce_branch(integration)
    host.emit("progress", completed=0, total=0, percentage=100)


def _listed(stories: list[Story]) -> list[dict[str, object]]:
    return [{"id": story.id, "title": story.title, "depends_on": story.depends_on} for story in stories]


def _checks(host: Host, tree: Path, stories: list[Story]) -> list[Check]:
    if forced := endings.FORCED_CHECKS.get(host.scenario.ending):
        return [forced]
    if not host.scenario.real_tests:
        # With nothing to detect, a command that passes for whoever runs it again.
        return [Check(command, "passed") for command in detect_commands(tree) or ["true"]]
    # A plan must declare some test. With none to be found, each generation's planner has its habit.
    habit = endings.FORCED_CHECKS["untested" if host.generation == "newer" else "unverified"]
    return verify(tree, stories) or [habit]
