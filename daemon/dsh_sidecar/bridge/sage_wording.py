"""SAGE's plans and results in words, whole enough for a model to act on."""

from dsh_sidecar.protocol.orchestration import Orchestrated, RequirementResult
from dsh_sidecar.protocol.routing import Reported
from dsh_sidecar.protocol.sage import Decision
from dsh_sidecar.text import duration, head_bytes, one_line

# dsh cuts a tool's result at about 50,000 characters, which would lose the last steps altogether.
_RESULTS_BYTES = 40_000
_EXCLUSIONS_SHOWN = 10
_NEXT_STEP = {
    "planned": "Nothing was started, because `autoOrchestrate` is off. Carry out the plan yourself, "
    "then call sage_report_outcome.",
    "self": "You are the best agent for this task. Do it yourself, then call sage_report_outcome.",
    "completed": "Check the results. If a self-reported score is wrong, correct it with sage_report_outcome.",
    "failed": "The task is not done. Completed steps stand: do the others yourself, or tell the user.",
    "replanned": "The task is not done, and the next plan was not run. Completed steps stand.",
    "aborted": "The task was cancelled. Completed steps stand.",
}


def routed(route_id: str, decision: Decision) -> str:
    advice = "Nothing was started. When the work is done, call sage_report_outcome."
    return f"routeId: {route_id}\n{_plan(decision)}\n{advice}"


def orchestrated(result: Orchestrated) -> str:
    lines = [f"Status: {result.status}. {_NEXT_STEP[result.status]}", f"routeId: {result.route_id}"]
    if result.diagnostic:
        lines.append(result.diagnostic)
    if result.persistence_uncertain:
        lines.append("persistenceUncertain: the work below stands, but SAGE may not have recorded it.")
    if decision := result.next_decision or (None if result.requirement_results else result.decision):
        lines.append(_plan(decision))
    lines += [
        f"An attempt at {each.requirement} by {each.agent_id} failed: {one_line(each.error or '', 300)}"
        for each in result.failed_attempts
    ]
    share = _RESULTS_BYTES // max(1, len(result.requirement_results))
    return "\n".join(lines + [_step_result(each, share) for each in result.requirement_results])


def reported(result: Reported) -> str:
    if result.repeated:
        return f"SAGE has all that this route can teach, so nothing changed (revision {result.revision})."
    replaced = ", in place of the agents' own scores" if result.corrected else ""
    return f"Learned{replaced} (revision {result.revision})."


def goes_on(route_id: str) -> str:
    return (
        "The task takes longer than a program may wait, so it is NOT done yet. It goes on, and you will be "
        f"told when it ends. Do not start it again.\nrouteId: {route_id}"
    )


def interrupted(route_id: str) -> str:
    return (
        "dsh stopped during sage_orchestrate_task. Finished steps are kept. "
        f"To go on, call it again with only routeId: {route_id}"
    )


def _plan(decision: Decision) -> str:
    lines = [
        f"Mode: {decision.mode}, with {', '.join(decision.agents)}.",
        f"Expected: {_prospects(decision.success_probability, decision.cost, decision.latency_ms)}.",
        *(["Changing from the current team is recommended."] if decision.switch_recommended else []),
        "Steps:",
    ]
    lines += [
        f"- {step.requirement}: {step.agent_id}, from {duration(step.start_ms)} to {duration(step.finish_ms)}, "
        f"expected quality {step.quality:.2f}"
        for step in decision.schedule
    ]
    if decision.topology:
        lines.append(
            "Hand-overs: " + ", ".join(f"{source} to {target}" for source, target in decision.topology)
        )
    lines += [
        f"Below its minimum of {each.minimum:.2f}: {each.requirement} by {each.agent_id} ({each.expected:.2f})"
        for each in decision.unmet_minimums
    ]
    lines += [
        f"Runner-up: {each.mode} with {', '.join(each.agents)} "
        f"({_prospects(each.success_probability, each.cost, each.latency_ms)})"
        for each in decision.alternatives
    ]
    lines += [f"Excluded: {each.agent_id} ({each.detail})" for each in decision.excluded[:_EXCLUSIONS_SHOWN]]
    if len(decision.excluded) > _EXCLUSIONS_SHOWN:
        lines.append(f"Excluded: {len(decision.excluded) - _EXCLUSIONS_SHOWN} more")
    return "\n".join(lines)


def _prospects(success: float, cost: float, latency_ms: float) -> str:
    return f"{success:.0%} success, cost {cost:.3g}, {duration(latency_ms)}"


def _step_result(step: RequirementResult, most_bytes: int) -> str:
    source = "verified by baro" if step.verified else "untested" if step.run_id else "self-reported"
    score = f", score {step.score:.2f} {source}" if step.status == "completed" else ""
    error = " ".join(filter(None, [step.error_code and f"[{step.error_code}]", step.error]))
    artifacts = f"Artifacts: {', '.join(step.artifacts)}" if step.artifacts else ""
    body = head_bytes("\n".join(filter(None, [error, artifacts, step.summary])), most_bytes)
    return f"\n## {step.requirement}: {step.status} ({step.agent_id}{score})\n{body}".rstrip()
