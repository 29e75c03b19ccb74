"""The order in which to try lanes on a goal.

A failure is caught and tried again, so the cheapest lane that often succeeds goes first and the others
get what it fails. A lane gives up its turn when it seldom reaches a verdict within the run's cap, which
wastes the run, or fails far more often than another, which wastes an attempt. Doubt counts in a lane's
favour and old evidence fades, so every lane is tried again in time. Nothing is random.

The constants that are not plain judgement were chosen on the OpenHands Index (docs/sage-benchmark.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log, sqrt
from typing import NamedTuple

from dsh_sidecar.protocol.sage import Agent, SageConfig, Weights
from dsh_sidecar.sage.lane_history import KEPT_TRIALS, LaneHistory, LaneMemory, Trial

CODING = "code"

# What is expected of lanes before any verdict. That, and a declared skill, each count as so many goals.
_USUAL_RATE, _GUESS_GOALS = 0.7, 2.0
# Lanes are alike: each starts from the rate of them all, which counts as so many of its own goals.
_POOLED_GOALS = 10.0
# Goals that others failed are hard: the odds of solving one after 0, 1 and more failures, and its cost.
_ODDS_AFTER_FAILURES = (1.0, 0.2, 0.1)
_RETRY_COST = 1.2
# The benefit of the doubt: in standard deviations of a rate, and in the logarithm of a cost measured once.
_RATE_OPTIMISM, _COST_OPTIMISM = 1.0, 0.7
# For a run's last attempt, a lane that solves 1% more may cost so many percent more.
_LAST_ATTEMPT_PREMIUM = 5.0
# For a run's only attempt, a solved goal is worth what it is to a route with the default settings.
_SOLVED_USD = SageConfig().default_budget / Weights().cost
# A lane of unknown cost is taken to cost this many times the dearest one.
_UNKNOWN_COST = 1.5
# Below these shares of the best lane's, a lane loses its turn.
_LEAST_VERDICTS, _LEAST_RATE = 0.7, 0.5
# A lane is credited with so many verdicts when it is judged, and so few when others are judged by it.
_VERDICTS_HOPED, _VERDICTS_ASSUMED = 3.0, 0.5
# An attempt that one cap stopped says nothing of a cap that is more than this many times as high.
_SIMILAR_CAP = 1.25
# In attempts of any lane. A missing verdict is forgotten sooner, since its cause is often mended.
_SKILL_HALF_LIFE, _VERDICT_HALF_LIFE = 200, 50


class Candidate(NamedTuple):
    name: str
    card: Agent | None = None


class Choice(NamedTuple):
    """`success` is the chance that the lane solves the goal if it is tried now."""

    lane: str
    reason: str
    success: float


@dataclass
class _Standing:
    """A lane's evidence, as it counts today and under this run's caps."""

    name: str
    card: Agent | None
    is_untried: bool
    passes: float = 0.0
    failures: float = 0.0
    costed: float = 0.0
    cost_sum: float = 0.0
    finished: float = 0.0
    unjudged: float = 0.0
    over_cap: float = 0.0

    @property
    def goals(self) -> float:
        return self.passes + self.failures

    @property
    def cost(self) -> float | None:
        if self.costed and self.cost_sum:
            return self.cost_sum / self.costed
        return self.card.cost if self.card and self.card.cost else None

    def rate(self, pooled: float) -> float:
        """Of passes, on a goal that no lane has failed."""
        return (self.passes + _POOLED_GOALS * pooled) / (self.goals + _POOLED_GOALS)

    def hoped_rate(self, pooled: float) -> float:
        rate = self.rate(pooled)
        return rate + _RATE_OPTIMISM * sqrt(rate * (1 - rate) / (self.goals + _POOLED_GOALS))

    def verdict_rate(self, credited: float) -> float:
        return (self.finished + credited) / (self.finished + credited + self.unjudged + self.over_cap)


def coding_lanes(lanes: Sequence[Candidate]) -> list[Candidate]:
    """Leaves out the lanes whose cards declare only other skills, unless no lane is left then."""
    return [each for each in lanes if _may_code(each.card)] or list(lanes)


def failure_weight(failures_before: int) -> float:
    """What a failure counts for when others had failed the goal. It undoes the goal's worse odds."""
    return _ODDS_AFTER_FAILURES[min(failures_before, len(_ODDS_AFTER_FAILURES) - 1)]


def rank(
    history: LaneHistory,
    candidates: Sequence[Candidate],
    failed_before: Sequence[str],
    attempts_left: int,
    cap_usd: float | None,
    cap_ms: float | None,
) -> list[Choice]:
    """`attempts_left` counts this one. Lanes that have failed the goal come last, and ties keep their order."""
    caps = (inf if cap_usd is None else cap_usd), (inf if cap_ms is None else cap_ms)
    lanes = [_standing(history, each, *caps) for each in coding_lanes(candidates)]
    if not lanes:
        return []
    pooled = _pooled_rate(lanes)
    rivals = [lane for lane in lanes if lane.name not in failed_before] or lanes
    least_verdicts = _LEAST_VERDICTS * max(lane.verdict_rate(_VERDICTS_ASSUMED) for lane in rivals)
    least_rate = _LEAST_RATE * max(lane.hoped_rate(pooled) for lane in rivals)
    unknown_cost = _UNKNOWN_COST * max(lane.cost or 0.0 for lane in lanes) or 1.0
    odds = failure_weight(len(failed_before))

    def placed(lane: _Standing) -> tuple[tuple[float, ...], Choice]:
        misses_verdicts = lane.verdict_rate(_VERDICTS_HOPED) < least_verdicts
        hoped = lane.hoped_rate(pooled)
        price = _price(lane, hoped, lane.cost or unknown_cost, attempts_left, is_first=not failed_before)
        failed = failed_before.count(lane.name)
        place = failed, misses_verdicts, hoped < least_rate, not lane.is_untried, price
        rate = lane.rate(pooled)
        success = lane.verdict_rate(_VERDICTS_ASSUMED) * odds * rate / (odds * rate + 1 - rate)
        return place, Choice(lane.name, _reason(history, lane, failed_before, misses_verdicts), success)

    return [choice for _, choice in sorted(map(placed, lanes), key=lambda each: each[0])]


def _price(lane: _Standing, rate: float, cost: float, attempts_left: int, *, is_first: bool) -> float:
    """The lowest goes first. While another attempt can follow, it is the cost of each solved goal."""
    if attempts_left <= 1 and is_first:
        return cost / _SOLVED_USD - rate
    doubt = _COST_OPTIMISM / sqrt(lane.costed or max(lane.goals, 1.0))
    return log(cost) - doubt - log(rate) * (1.0 if attempts_left > 1 else _LAST_ATTEMPT_PREMIUM)


def _may_code(card: Agent | None) -> bool:
    return card is None or not card.skills or bool(card.skills.get(CODING))


def _standing(history: LaneHistory, candidate: Candidate, cap_usd: float, cap_ms: float) -> _Standing:
    memory = history.lanes.get(candidate.name, LaneMemory())
    lane = _Standing(candidate.name, candidate.card, is_untried=not memory.totals.attempts)
    if candidate.card and (declared := candidate.card.skills.get(CODING)) is not None:
        lane.passes, lane.failures = _GUESS_GOALS * declared, _GUESS_GOALS * (1 - declared)
    if (reported := memory.reported).attempts:
        # Trials crowd reports out, as they do older trials.
        room = min((KEPT_TRIALS - len(memory.trials)) / max(reported.attempts, 1.0), 1.0)
        weight = room * _faded(history.clock - memory.reported_at, _SKILL_HALF_LIFE)
        lane.passes += weight * reported.passes
        lane.failures += weight * max(reported.verdicts - reported.passes, 0.0)
        lane.costed, lane.cost_sum = weight * reported.costed, weight * reported.cost
    for trial in memory.trials:
        _count(lane, trial, history.clock - trial.at, cap_usd, cap_ms)
    return lane


def _count(lane: _Standing, trial: Trial, age: int, cap_usd: float, cap_ms: float) -> None:
    weight, lately = _faded(age, _SKILL_HALF_LIFE), _faded(age, _VERDICT_HALF_LIFE)
    result, cost, active_ms = trial.result, trial.cost or 0.0, trial.active_ms or 0.0
    if result == "cost_cap":
        lane.over_cap += lately * (cap_usd <= _SIMILAR_CAP * cost)
    elif result == "time_cap":
        lane.over_cap += lately * (cap_ms <= _SIMILAR_CAP * active_ms)
    elif cost > cap_usd or active_ms > cap_ms:
        lane.over_cap += lately
    elif result == "no_verdict":
        lane.unjudged += lately
    else:
        lane.finished += lately
    if result == "passed":
        lane.passes += weight
    elif result == "failed":
        lane.failures += weight * failure_weight(trial.failures_before)
    # An attempt that was stopped shows only that the lane costs at least that much.
    if cost and (result not in ("cost_cap", "time_cap") or cost * lane.costed >= lane.cost_sum):
        lane.costed += weight
        lane.cost_sum += weight * cost / (_RETRY_COST if trial.failures_before else 1.0)


def _faded(age: int, half_life: int) -> float:
    return float(0.5 ** (max(age, 0) / half_life))


def _pooled_rate(lanes: list[_Standing]) -> float:
    """No lane counts for more than `_POOLED_GOALS`, so that the busiest does not speak for all."""
    shares = [(lane, _POOLED_GOALS / (_POOLED_GOALS + lane.goals)) for lane in lanes]
    passes = sum(share * lane.passes for lane, share in shares)
    goals = sum(share * lane.goals for lane, share in shares)
    return (passes + _GUESS_GOALS * _USUAL_RATE) / (goals + _GUESS_GOALS)


def _reason(
    history: LaneHistory, lane: _Standing, failed_before: Sequence[str], misses_verdicts: bool
) -> str:
    if lane.name in failed_before:
        return f"{lane.name} has failed this goal before."
    opening = f"{failed_before[-1]} failed this goal, and {lane.name}" if failed_before else lane.name
    if lane.is_untried:
        return f"{opening} has not been tried yet."
    if misses_verdicts and lane.over_cap > lane.unjudged:
        return f"{opening} often does not finish within this run's cap."
    totals = history.lanes[lane.name].totals
    if misses_verdicts or not (goals := round(totals.verdicts)):
        return f"{opening} {'often ends without a verdict' if misses_verdicts else 'has had no verdict yet'}."
    record = f"{opening} has solved {round(totals.passes)} of {goals} goal{'s' * (goals != 1)}"
    if (cost := history.figures(lane.name).cost_per_solved_usd) is not None:
        return f"{record}, at {f'${cost:,.2f}' if cost >= 0.005 else 'under $0.01'} for each solved one."
    return f"{record}, at an unknown cost." if round(totals.passes) else f"{record}."
