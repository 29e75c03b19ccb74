"""What an orchestration's state tells the caller, the panel, the journal and the learner."""

from collections.abc import Collection

from msgspec.structs import replace

from dsh_sidecar.learning.routes import route_event
from dsh_sidecar.learning.verdicts import exceeds_quote, measured, spending_evidence
from dsh_sidecar.orchestration.records import Round, Step
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.protocol.journal import Event, ExecutionEvent
from dsh_sidecar.protocol.orchestration import (
    Continuation,
    Orchestrated,
    Orchestration,
    RequirementResult,
    RequirementView,
)
from dsh_sidecar.protocol.sage import TaskOutcome
from dsh_sidecar.sage.evidence import SELF_REPORT_WEIGHT, Evidence, PlanRecord
from dsh_sidecar.store.learning import Teaching


def execution_event(route_id: str, step: Step) -> Event:
    event = ExecutionEvent(route_id, step.requirement, step.agent_id, "started")
    if result := step.result:
        event.status = "failed" if result.status == "blocked" else result.status
        event.score, event.error_code = result.score, result.error_code
        event.actual_cost, event.actual_latency_ms = result.cost, result.latency_ms
    return Event("sage/execution", event)


def round_event(state: State, plan: Round) -> Event:
    return route_event(state.route_id, state.task.task_id, state.brief.learner, plan.decision, plan.plan)


def view(
    state: State, finished_at: int | None, paused: Collection[str] = (), *, is_working: bool = False
) -> Orchestration:
    owners = {name: agent for each in state.rounds for name, agent in each.decision.assignments.items()}
    shown = Orchestration(
        route_id=state.route_id,
        task_id=state.task.task_id,
        session_id=state.submission.params.session_id,
        cwd=state.submission.params.cwd,
        state="paused" if paused and not is_working else "running",
        status=None,
        mode=state.rounds[-1].decision.mode,
        replans=len(state.rounds) - 1,
        requirements=[_requirement_view(state, name, agent, paused) for name, agent in owners.items()],
        cost=state.spent,
        budget=state.budget,
        deadline_ms=state.deadline_ms,
        created_at=state.created_at,
        finished_at=finished_at,
    )
    if finished_at and (end := state.conclusion):
        return replace(shown, state="finished", status=end.status, cause=end.cause, diagnostic=end.diagnostic)
    return shown


def outcome(state: State) -> TaskOutcome:
    """Scores are of the requirements that ran to an end. A cost is given only if all of it was measured."""
    ran = [each for each in _results(state) if each.status in ("completed", "failed")]
    by_agent: dict[str, list[float]] = {}
    for each in ran:
        by_agent.setdefault(each.agent_id, []).append(each.score)
    cost = state.spent if all(each.cost is not None for each in ran) else None
    return replace(
        measured(not (state.unfinished() or state.at_limit()), cost, round(state.elapsed_ms)),
        requirement_scores={each.requirement: each.score for each in ran},
        agent_scores={agent: sum(scores) / len(scores) for agent, scores in by_agent.items()},
    )


def result(state: State, persistence_fault: str | None) -> Orchestrated:
    conclusion = state.conclusion
    assert conclusion
    superseded = [each.result for each in state.steps.values() if each is not state.latest[each.requirement]]
    return Orchestrated(
        state.route_id,
        conclusion.status,
        _results(state),
        decision=state.rounds[-1].decision,
        failed_attempts=[each for each in superseded if each and each.status != "blocked"],
        outcome=outcome(state),
        next_decision=conclusion.next_decision,
        continuation=Continuation("self", state.submission.caller_id)
        if conclusion.status == "replanned"
        else None,
        cause=conclusion.cause,
        diagnostic=" ".join(filter(None, [conclusion.diagnostic, whereabouts(state), persistence_fault]))
        or None,
        persistence_uncertain=persistence_fault is not None,
        events=state.events,
    )


def result_from_view(finished: Orchestration) -> Orchestrated:
    """For a caller who asks again, once the texts are gone."""
    assert finished.status
    results = [
        RequirementResult(
            each.name,
            each.agent_id,
            each.status,
            each.score or 0.0,
            error_code=each.error_code,
            run_id=each.run_id,
        )
        for each in finished.requirements
        if each.status != "pending" and each.status != "running" and each.status != "paused"
    ]
    again = "This orchestration ended earlier, and its summaries have been deleted. Nothing was run again."
    words = " ".join(filter(None, [finished.diagnostic, again]))
    return Orchestrated(finished.route_id, finished.status, results, cause=finished.cause, diagnostic=words)


def teaching(state: State) -> Teaching:
    """The children's evidence. Only a step that completed is open to the caller's correction."""
    learned = Teaching()
    hit_a_limit = state.conclusion is not None and state.conclusion.status == "failed"
    for step in state.steps.values():
        ended, plan = step.result, state.plan_of(step)
        if ended is None or step.is_baro:
            continue
        was_cut_short = hit_a_limit and ended.status == "aborted"
        if step.judged_by == "itself":
            claim = measured(ended.score, ended.cost, ended.latency_ms)
            pieces = learned.provisional if ended.status == "completed" else learned.evidence
            pieces.append(Evidence(plan, claim, SELF_REPORT_WEIGHT))
        elif step.judged_by == "evidence":
            # A child that broke down did not do the work, so its time and cost are no guide.
            learned.evidence.append(Evidence(plan, TaskOutcome(False)))
        elif was_cut_short and exceeds_quote(plan, ended.cost, ended.latency_ms):
            # Otherwise an agent that always overruns would be hired again and again.
            learned.evidence.append(spending_evidence(plan, ended.cost, ended.latency_ms))
    return learned


def whole_plan(state: State) -> PlanRecord:
    """Every requirement and every member of any round: what a report of the route may name."""
    first = state.rounds[0].plan
    quotes = {agent: quote for each in state.rounds for agent, quote in each.plan.quotes.items()}
    return PlanRecord(first.mode, first.steps, quotes)


def whereabouts(state: State) -> str | None:
    """Said of completed work that is not where the caller would look for it."""
    done = [
        (step, step.result)
        for step in state.latest.values()
        if step.result and step.result.status == "completed"
    ]
    aside = [
        f"{result.requirement} (run {result.run_id}, branch {result.branch})"
        for _, result in done
        if result.branch
    ]
    local = [step.requirement for step, _ in done if step.is_kept_local]
    notes = {"Not in the checkout": aside, "Not pushed, being built on uncommitted changes": local}
    return " ".join(f"{note}: {', '.join(names)}." for note, names in notes.items() if names) or None


def _results(state: State) -> list[RequirementResult]:
    return [ended for name in state.requirements if (ended := state.result(name))]


def _requirement_view(state: State, name: str, agent_id: str, paused: Collection[str]) -> RequirementView:
    shown = RequirementView(name, agent_id, state.requirements[name].depends_on, "pending", None, None, None)
    step = state.latest.get(name)
    if step and (state.is_complete(name) or step.round == len(state.rounds) - 1):
        shown.status, shown.run_id = "running", step.run_id
        if ended := step.result:
            shown.status, shown.score, shown.error_code = ended.status, ended.score, ended.error_code
    return replace(shown, status="paused") if name in paused else shown
