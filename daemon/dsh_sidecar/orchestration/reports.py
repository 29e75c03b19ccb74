"""What a ledger tells the caller, the panel, the journal and the learner."""

from typing import Literal

from msgspec.structs import replace

from dsh_sidecar.learning.verdicts import exceeds_quote, measured, spending_evidence
from dsh_sidecar.orchestration.ledger import Ledger
from dsh_sidecar.orchestration.records import Attempt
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
from dsh_sidecar.store.learning import Entry


def execution_event(route_id: str, attempt: Attempt) -> Event:
    event = ExecutionEvent(route_id, attempt.requirement, attempt.agent_id, "started")
    if result := attempt.result:
        event.status = "failed" if result.status == "blocked" else result.status
        event.score, event.error_code = result.score, result.error_code
        event.actual_cost, event.actual_latency_ms = result.cost, result.latency_ms
    return Event("sage/execution", event)


def view(
    ledger: Ledger, state: Literal["running", "paused", "finished"], finished_at: int | None
) -> Orchestration:
    owners = {name: agent for each in ledger.rounds for name, agent in each.decision.assignments.items()}
    return Orchestration(
        route_id=ledger.brief.route_id,
        task_id=ledger.task.task_id,
        session_id=ledger.call.params.session_id,
        state=state,
        status=ledger.ending.status if ledger.ending and state == "finished" else None,
        mode=ledger.rounds[-1].decision.mode,
        replans=len(ledger.rounds) - 1,
        requirements=[_requirement_view(ledger, name, agent) for name, agent in owners.items()],
        cost=ledger.spent,
        budget=ledger.budget,
        deadline_ms=ledger.deadline_ms,
        created_at=ledger.created_at,
        finished_at=finished_at,
    )


def outcome(ledger: Ledger) -> TaskOutcome:
    """Scores are of the requirements that ran to an end. A cost is given only if all of it was measured."""
    ran = [each for each in _results(ledger) if each.status in ("completed", "failed")]
    by_agent: dict[str, list[float]] = {}
    for each in ran:
        by_agent.setdefault(each.agent_id, []).append(each.score)
    cost = ledger.spent if all(each.cost is not None for each in ran) else None
    return replace(
        measured(not ledger.unfinished(), cost, round(ledger.elapsed_ms)),
        requirement_scores={each.requirement: each.score for each in ran},
        agent_scores={agent: sum(scores) / len(scores) for agent, scores in by_agent.items()},
    )


def result(ledger: Ledger, persistence_fault: str | None) -> Orchestrated:
    ending, call = ledger.ending, ledger.call
    assert ending
    superseded = [
        each.result for each in ledger.attempts.values() if each is not ledger.latest[each.requirement]
    ]
    caller = call.params.session_id or call.config.incumbent_id
    return Orchestrated(
        ledger.brief.route_id,
        ending.status,
        _results(ledger),
        decision=ledger.rounds[-1].decision,
        failed_attempts=[each for each in superseded if each and each.status != "blocked"],
        outcome=outcome(ledger),
        next_decision=ending.next_decision,
        continuation=Continuation("self", caller) if ending.status == "replanned" else None,
        diagnostic=" ".join(filter(None, [ending.diagnostic, persistence_fault])) or None,
        persistence_uncertain=persistence_fault is not None,
        events=ledger.events,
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
        if each.status != "pending" and each.status != "running"
    ]
    diagnostic = (
        "This orchestration ended earlier, and its summaries have been deleted. Nothing was run again."
    )
    return Orchestrated(finished.route_id, finished.status, results, diagnostic=diagnostic)


def entry(ledger: Ledger) -> Entry:
    """The children's evidence. Only an attempt that completed is open to the caller's correction."""
    learned = Entry()
    hit_a_limit = ledger.ending is not None and ledger.ending.status == "failed"
    for attempt in ledger.attempts.values():
        ended, plan = attempt.result, ledger.plan_of(attempt)
        if ended is None:
            continue
        if attempt.judged_by == "itself":
            claim = measured(ended.score, ended.cost, ended.latency_ms)
            pieces = learned.provisional if ended.status == "completed" else learned.evidence
            pieces.append(Evidence(plan, claim, SELF_REPORT_WEIGHT))
        elif attempt.judged_by == "evidence":
            # A child that broke down did not do the work, so its time and cost are no guide.
            learned.evidence.append(Evidence(plan, TaskOutcome(False)))
        elif hit_a_limit and ended.status == "aborted" and exceeds_quote(plan, ended.cost, ended.latency_ms):
            # Otherwise an agent that always overruns would be hired again and again.
            learned.evidence.append(spending_evidence(plan, ended.cost, ended.latency_ms))
    return learned


def whole_plan(ledger: Ledger) -> PlanRecord:
    """Every requirement and every member of any round: what a report of the route may name."""
    first = ledger.rounds[0].plan
    quotes = {agent: quote for each in ledger.rounds for agent, quote in each.plan.quotes.items()}
    return PlanRecord(first.mode, first.steps, quotes)


def _results(ledger: Ledger) -> list[RequirementResult]:
    return [ended for name in ledger.requirements if (ended := ledger.result(name))]


def _requirement_view(ledger: Ledger, name: str, agent_id: str) -> RequirementView:
    shown = RequirementView(name, agent_id, ledger.requirements[name].depends_on, "pending", None, None, None)
    attempt = ledger.latest.get(name) if ledger.is_complete(name) else ledger.current(name)
    if attempt:
        shown.status, shown.run_id = "running", attempt.run_id
        if ended := attempt.result:
            shown.status, shown.score, shown.error_code = ended.status, ended.score, ended.error_code
    return shown
