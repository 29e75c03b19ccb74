"""Finding the best assignment of steps to agents.

A small problem is searched in full. For a larger one, a beam search on each step's own merit picks
promising teams, list scheduling deals the steps out within each, and the best of those plans is
improved one change at a time. The work is bounded, whatever the size of the problem.
"""

from functools import lru_cache

import numpy as np

from dsh_sidecar.sage.effects import Floats, Indices
from dsh_sidecar.sage.problem import (
    BONUS,
    COST_MARGIN,
    DURATION,
    MEAN,
    PRICE,
    RISK,
    SCORE,
    UNCERTAINTY,
    Problem,
)
from dsh_sidecar.sage.scoring import Candidate, Plans, Scorer

MAX_PEERS = 15
_TEAMS_KEPT = 4
_FULL_SEARCH_PLANS, _FULL_SEARCH_AGENTS = 1300, 24
_IMPROVEMENTS = 6
# The most numbers that one stage may compute, and that all improvements together may.
_WORK = 1_000_000


def search(problem: Problem) -> list[Candidate]:
    """The best plan of each of the best few teams, best first. Those that do not fit come last."""
    agents, steps = len(problem.ids), len(problem.steps)
    peers = min(problem.most_peers, agents - 1, steps, MAX_PEERS)
    if agents <= _FULL_SEARCH_AGENTS and agents**steps <= _FULL_SEARCH_PLANS:
        return Scorer(problem, range(agents)).best(
            _all_plans(agents, steps, peers, problem.has_incumbent), _TEAMS_KEPT
        )

    merit = _merit(problem)
    loners = _loners(problem, merit)
    teams = _teams(problem, merit, peers) if peers else []
    scorer = Scorer(problem, sorted({0, *loners}.union(*teams)))
    seat = {column: position for position, column in enumerate(scorer.columns)}
    owners = np.array([[seat[column] for column in loners]] * steps)
    if teams:
        owners = np.hstack([owners, _deal(problem, scorer, merit.take(scorer.columns, 1), teams)])
    found = scorer.best(_legal(owners, len(seat), peers, problem.has_incumbent), _TEAMS_KEPT)

    size = steps + sum(map(len, problem.after))
    movable = np.argsort(problem.shares)[-max(_WORK // (_IMPROVEMENTS * size * len(seat)), 1) :]
    for _ in range(_IMPROVEMENTS if peers else 0):
        leader = found[0]
        owners = _neighbours(np.array([seat[column] for column in leader.owners]), movable, len(seat))
        found += scorer.best(_legal(owners, len(seat), peers, True), _TEAMS_KEPT)
        found.sort(key=lambda candidate: candidate.rank)
        if found[0].owners == leader.owners:
            break
    by_team: dict[frozenset[int], Candidate] = {}
    for candidate in found:
        by_team.setdefault(candidate.team, candidate)
    return list(by_team.values())[:_TEAMS_KEPT]


@lru_cache(maxsize=64)
def _all_plans(agents: int, steps: int, peers: int, has_incumbent: bool) -> Plans:
    owners = np.arange(agents**steps) // agents ** np.arange(steps)[::-1, None] % agents
    return _legal(owners, agents, peers, has_incumbent)


def _legal(owners: Indices, width: int, peers: int, has_incumbent: bool) -> Plans:
    """The plans that keep to the team size. One peer doing everything is both a handoff and a led team."""
    working = np.zeros((width, owners.shape[1]), bool)
    working[owners, np.arange(owners.shape[1])] = True
    hired = working[1:].sum(0)
    if not has_incumbent:
        alone = owners[:, hired + working[0] == 1]
        return Plans(alone, np.zeros(alone.shape[1], bool), width)
    led, alone = owners[:, hired <= peers], owners[:, (hired == 1) & ~working[0]]
    is_led = np.arange(led.shape[1] + alone.shape[1]) < led.shape[1]
    return Plans(np.concatenate([led, alone], 1), is_led, width)


def _merit(problem: Problem) -> Floats:
    """What each agent would add to the utility in each step, leaving aside the rest of the plan."""
    table, task, weights = problem.table, problem.task, problem.config.weights
    merit: Floats = (
        task.value * table[MEAN]
        + table[BONUS]
        - weights.risk * (1 - task.risk_tolerance / 2) * table[RISK]
        - weights.uncertainty * table[UNCERTAINTY]
        - weights.cost * (1 - problem.learned.flat) / problem.budget * table[PRICE]
        - weights.latency / problem.deadline * table[DURATION]
    )
    return merit


def _loners(problem: Problem, merit: Floats) -> list[int]:
    """The incumbent, and the best agents to do everything alone. If any fits the limits, one of these does."""
    used = problem.alone[PRICE:] / problem.limits
    worth = merit.sum(0) - problem.config.weights.cost * problem.learned.flat * used[0]
    ranked = np.lexsort((-worth, problem.overrun(used, problem.alone[COST_MARGIN:SCORE])))
    return sorted({0, *ranked[:_TEAMS_KEPT].tolist()})


def _teams(problem: Problem, merit: Floats, peers: int) -> list[frozenset[int]]:
    """Promising teams of each size, and the fastest of each size in case the deadline is tight."""
    width = max(min(problem.config.beam_width, _WORK // merit.size), 1)
    prices = problem.alone[PRICE] / problem.budget
    fees = problem.learned.flat * prices
    forbidding = 10 * problem.task.value
    merit = merit - forbidding * (problem.table[DURATION] > problem.deadline)
    too_dear = fees + (prices - fees) / (peers + 1) > 1 / peers
    fastest = np.lexsort((problem.alone[DURATION, 1:], too_dear[1:])) + 1

    teams: list[frozenset[int]] = []
    beam, covered, paid = [frozenset([0])], merit[:, :1], fees[:1]
    for size in range(1, peers + 1):
        # Each team of the beam with each agent added, as [step, team, agent] and [team, agent].
        joined = np.maximum(covered[:, :, None], merit[:, None])
        owed = paid[:, None] + fees
        loss = problem.config.weights.cost * owed + forbidding * (owed > 1) - joined.sum(0)
        grown: dict[frozenset[int], int] = {}
        for place in loss.argsort(axis=None, kind="stable").tolist():
            parent, recruit = divmod(place, len(fees))
            if recruit not in beam[parent]:
                grown.setdefault(beam[parent] | {recruit}, place)
                if len(grown) == width:
                    break
        places = np.array(list(grown.values()))
        beam, covered, paid = list(grown), joined.reshape(len(merit), -1).take(places, 1), owed.take(places)
        teams += [*beam, frozenset([0, *fastest[:size].tolist()])]
    return teams


def _deal(problem: Problem, scorer: Scorer, merit: Floats, teams: list[frozenset[int]]) -> Indices:
    """Three plans a team: each step to its best member, with some regard for waiting, and in all haste."""
    patience = problem.config.weights.latency / problem.deadline
    haste = np.array([0.0, patience, 1e3 * problem.task.value / problem.deadline]).repeat(len(teams))[:, None]
    barred = np.array([[0.0 if column in team else np.inf for column in scorer.columns] for team in teams])
    barred = np.concatenate([barred] * 3)
    rows, free = np.arange(len(barred)), np.zeros(barred.shape)
    owners = np.empty((len(merit), len(rows)), np.intp)
    finishes = np.empty(owners.shape)
    for step, after in enumerate(problem.after):
        start = np.maximum(free, finishes.take(after, 0).max(0)[:, None]) if after else free
        finish = start + scorer.table[DURATION, step]
        owners[step] = owner = (merit[step] - barred - haste * finish).argmax(1)
        finishes[step] = free[rows, owner] = finish[rows, owner]
    return owners


def _neighbours(owners: Indices, movable: Indices, width: int) -> Indices:
    """Every plan that gives one movable step, or all of one worker's steps, to another agent."""
    steps = np.arange(len(owners))[:, None]
    workers = np.array(sorted(set(owners.tolist())))
    moved = np.concatenate([steps == movable, owners[:, None] == workers], 1)
    return np.where(moved[:, :, None], np.arange(width), owners[:, None, None]).reshape(len(owners), -1)
