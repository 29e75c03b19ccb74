"""Turns the winning plan into a decision that explains itself, and a record to learn from."""

from itertools import combinations
from math import hypot

import numpy as np

from dsh_sidecar.protocol.sage import Alternative, Decision, Exclusion, Mode, ScheduledStep, UnmetMinimum
from dsh_sidecar.sage.evidence import ListPrice, PlanRecord, Quote, StepRecord
from dsh_sidecar.sage.graph import finish_times, topology
from dsh_sidecar.sage.problem import COST_MARGIN, DURATION, PRICE, SCORE, Problem, with_margin
from dsh_sidecar.sage.scoring import Candidate

_MOST_NAMED = 8
_REASONS = {
    "self": "going on alone is worth more than any delegation",
    "handoff": "another agent alone is worth more, after the loss from handing over",
    "collaborate": "the team is worth more than its cost in fees and coordination",
}


def record(problem: Problem, plan: Candidate) -> PlanRecord:
    steps = [
        StepRecord(
            step.name,
            problem.skills[row],
            problem.ids[owner],
            problem.declared.item(row, owner),
            share,
            after,
        )
        for row, (step, owner, share, after) in enumerate(
            zip(problem.steps, plan.owners, problem.shares, problem.after, strict=True)
        )
    ]
    quotes = {}
    for member in sorted(plan.team):
        cost, latency = problem.quotes[:, member].tolist()
        quotes[problem.ids[member]] = Quote(cost, latency, ListPrice.of(problem.agents[member]))
    return PlanRecord(_mode(plan), steps, quotes, plan.coordination_loss, plan.switch_loss)


def decide(
    problem: Problem, ranked: list[Candidate], plan: PlanRecord, excluded: list[Exclusion]
) -> Decision:
    best, state = ranked[0], problem.state
    members = list(plan.quotes)
    schedule = _schedule(problem, best, plan)
    unmet = [
        UnmetMinimum(step.name, planned.agent_id, step.minimum, planned.quality)
        for step, planned in zip(problem.steps, schedule, strict=True)
        if planned.quality < step.minimum
    ]
    alternatives = [_alternative(problem, other) for other in ranked[1:] if not other.overrun]
    shortfalls = [each.expected / each.minimum for each in unmet]
    shared = {
        "bottleneck": min(shortfalls, default=1.0),
        "synergy": best.synergy,
        "redundancy": _redundancy(problem, sorted(best.team)),
        "handoff_loss": 0.0 if best.led else best.switch_loss,
        "coordination_loss": best.coordination_loss,
        "switch_loss": best.switch_loss,
    }
    load = sum(problem.agents[member].load for member in best.team) / len(members)
    is_active = plan.mode == state.active_mode and set(members) == set(state.active_agents)
    decision = Decision(
        mode=plan.mode,
        agents=members,
        assignments=_assignments(problem, best),
        topology=topology(plan.steps, problem.config.incumbent_id) if len(members) > 1 else [],
        utility=best.utility,
        success_probability=best.quality,
        coverage=best.coverage,
        cost=best.cost,
        latency_ms=best.latency,
        risk=best.risk,
        switch_recommended=bool(state.active_agents) and not is_active,
        explanation="",
        schedule=schedule,
        alternatives=alternatives,
        excluded=excluded,
        unmet_minimums=unmet,
        diagnostics={
            **shared,
            "uncertainty": best.uncertainty,
            "exploration_bonus": best.bonus,
            "model_updates": problem.learned.outcomes,
        },
        model_features={"coverage": best.coverage, "trust": 1 - best.uncertainty, **shared, "load": load},
    )
    decision.explanation = _explain(decision, is_trial=_is_trial(ranked))
    return decision


def beyond_limits(problem: Problem, members: frozenset[int], *, alone: bool) -> list[Exclusion]:
    """The other agents that the limits rule out: for even their least step, or if `alone` for the whole task."""
    costs, times = problem.alone[PRICE:]
    if not alone:
        least_price, times = problem.table[PRICE:].min(1)
        costs = problem.learned.flat * costs + (1 - problem.learned.flat) * least_price
    costs, times = with_margin(np.array([costs, times]), problem.alone[COST_MARGIN:SCORE])
    excluded = []
    scope = "the whole task" if alone else "its least step"
    for column in ((costs > problem.budget) | (times > problem.deadline) | alone).nonzero()[0].tolist():
        if column in members:
            continue
        if costs[column] / problem.budget > times[column] / problem.deadline:
            detail = f"may cost {costs[column]:.4g} for {scope}, and the budget is {problem.budget:.4g}"
            excluded.append(Exclusion(problem.ids[column], "budget", detail))
        else:
            detail = (
                f"may take {times[column]:.0f} ms for {scope}, and the deadline is {problem.deadline:.0f} ms"
            )
            excluded.append(Exclusion(problem.ids[column], "deadline", detail))
    return excluded


def abridged(parts: list[str], separator: str = ", ") -> str:
    hidden = len(parts) - _MOST_NAMED
    return separator.join([*parts[:_MOST_NAMED], f"and {hidden} more"] if hidden > 0 else parts)


def _mode(plan: Candidate) -> Mode:
    if not plan.led:
        return "handoff"
    return "collaborate" if any(plan.owners) else "self"


def _assignments(problem: Problem, plan: Candidate) -> dict[str, str]:
    owners = {step.name: problem.ids[owner] for step, owner in zip(problem.steps, plan.owners, strict=True)}
    return {step.name: owners[step.name] for step in problem.task.requirements if step.name in owners}


def _alternative(problem: Problem, plan: Candidate) -> Alternative:
    members = [problem.ids[member] for member in sorted(plan.team)]
    assignments = _assignments(problem, plan)
    return Alternative(_mode(plan), members, assignments, plan.utility, plan.quality, plan.cost, plan.latency)


def _schedule(problem: Problem, best: Candidate, plan: PlanRecord) -> list[ScheduledStep]:
    stretch = 1 + problem.learned.overhead * best.coordination_loss
    durations = [problem.table.item(DURATION, row, owner) * stretch for row, owner in enumerate(best.owners)]
    finishes = finish_times(plan.steps, durations)
    return [
        ScheduledStep(
            step.requirement,
            step.agent_id,
            finishes[row] - durations[row],
            finishes[row],
            problem.table.item(SCORE, row, best.owners[row]),
        )
        for row, step in enumerate(plan.steps)
    ]


def _redundancy(problem: Problem, members: list[int]) -> float:
    """The mean cosine between two members' declared skills."""
    cards = [problem.declared[:, member].tolist() for member in members]
    cosines = [
        sum(map(float.__mul__, one, other)) / (hypot(*one) * hypot(*other) or 1.0)
        for one, other in combinations(cards, 2)
    ]
    return sum(cosines) / (len(cosines) or 1)


def _is_trial(ranked: list[Candidate]) -> bool:
    """Whether another plan would have won but for the exploration bonus."""
    best = ranked[0]
    return any(
        not other.overrun and other.utility - other.bonus > best.utility - best.bonus for other in ranked
    )


def _explain(decision: Decision, *, is_trial: bool) -> str:
    reason = "a close option is tried, to learn how good it is" if is_trial else _REASONS[decision.mode]
    owners = abridged([f"{name} -> {owner}" for name, owner in decision.assignments.items()])
    parts = [
        f"{decision.mode.upper()} with {', '.join(decision.agents)}: {reason}",
        f"success {decision.success_probability:.3f}, coverage {decision.coverage:.3f}",
        owners,
    ]
    if decision.alternatives:
        runner_up = decision.alternatives[0]
        lead = decision.utility - runner_up.utility
        parts.append(f"{lead:.3f} ahead of {runner_up.mode} with {', '.join(runner_up.agents)}")
    if decision.unmet_minimums:
        names = abridged([each.requirement for each in decision.unmet_minimums])
        parts.append(f"expected below the minimum: {names}")
    return "; ".join(parts)
