"""What an outcome's scores teach: about each agent, and about how steps make up a plan's quality."""

from itertools import combinations
from math import log, sqrt

from dsh_sidecar.sage.estimates import Expected
from dsh_sidecar.sage.evidence import Evidence, PlanRecord, StepRecord
from dsh_sidecar.sage.quantities import (
    LEAST_TEAM_FACTOR,
    PAIR,
    PER_LINK,
    PER_LOG_STEPS,
    PER_PAIR,
    PER_SWITCH,
    QUALITY_NOISE,
    SCORE,
    SCORE_NOISE,
    SHIFTED_SCORE_SD,
    VERDICT_NOISE,
    WEAKEST,
)
from dsh_sidecar.sage.tallies import Belief, Tallies, Term, doubt_of, joint_name

# A pair score of 1 stands for this gain in quality, and one of 0 for this loss.
_PAIR_SCORE_RANGE = 0.15
_PAIR_SCORE_NOISE = 0.08**2
# The part of a score's noise that is the task's difficulty, and so common to its steps.
_SHARED_NOISE = 0.4
# A two-sided CUSUM, in standard deviations.
_SLACK, _ALARM, _LARGEST_STEP = 0.75, 4.0, 3.0


def learn_quality(tallies: Tallies, evidence: Evidence, expected: Expected) -> None:
    """`expected` is of [step, member]."""
    members = list(evidence.plan.quotes)
    cells = [(row, members.index(step.agent_id)) for row, step in enumerate(evidence.plan.steps)]
    beliefs = [Belief(expected.score.item(cell), expected.score_sd.item(cell) ** 2) for cell in cells]
    graded = _is_graded(evidence)
    _learn_scores(tallies, evidence, beliefs, graded)
    _learn_success(tallies, evidence, beliefs, graded)
    for pair in evidence.outcome.pair_scores:
        learn_pair(tallies, pair.agents, pair.score, evidence.weight / _PAIR_SCORE_NOISE)


def learn_pair(tallies: Tallies, agent_ids: list[str], score: float, precision: float) -> None:
    effect = (2 * score - 1) * _PAIR_SCORE_RANGE
    tallies.add(PAIR, joint_name(*sorted(agent_ids)), precision, precision * effect)


def _is_graded(evidence: Evidence) -> bool:
    """Whether the scores are trusted measurements, whose noise can be learned, or mere passes and fails."""
    outcome = evidence.outcome
    values = [outcome.success, *outcome.requirement_scores.values(), *outcome.agent_scores.values()]
    return evidence.weight == 1 and any(0 < value < 1 for value in values)


def _learn_scores(tallies: Tallies, evidence: Evidence, beliefs: list[Belief], graded: bool) -> None:
    scored = [
        (step, belief, score)
        for step, belief in zip(evidence.plan.steps, beliefs, strict=True)
        if (score := evidence.score_of(step)) is not None
    ]
    noise = tallies.noise(SCORE_NOISE) if graded else VERDICT_NOISE
    shared = _SHARED_NOISE * noise * graded
    own, weight = noise - shared, evidence.weight
    clarity = [1 / (own + belief.variance) for _, belief, _ in scored]
    pulls = [clear * (score - belief.mean) for clear, (_, belief, score) in zip(clarity, scored, strict=True)]
    all_clarity, all_pull = sum(clarity), sum(pulls)
    for (step, belief, score), clear, pull in zip(scored, clarity, pulls, strict=True):
        # The other steps tell how easy this task was.
        ease_variance = shared / (1 + shared * (all_clarity - clear))
        adjusted = score - ease_variance * (all_pull - pull)
        variance = own + ease_variance
        if graded:
            tallies.observe_noise(SCORE_NOISE, score - belief.mean, belief.variance)
        if weight == 1:
            _watch_for_shift(tallies, step, (adjusted - belief.mean) / sqrt(variance + belief.variance))
        tallies.add(SCORE, _cell(step), weight / variance, weight * adjusted / variance)


def _learn_success(tallies: Tallies, evidence: Evidence, beliefs: list[Belief], graded: bool) -> None:
    """The overall result teaches how scores combine, and credits the steps that have no score."""
    plan = evidence.plan
    size = sum(step.share for step in plan.steps)
    weights = [step.share / size for step in plan.steps]
    scores = [evidence.score_of(step) for step in plan.steps]
    expected = [belief.mean for belief in beliefs]
    lowest = expected.index(min(expected))
    mean = sum(weight * value for weight, value in zip(weights, expected, strict=True))
    weakest = tallies.belief(WEAKEST)
    base = mean - weakest.mean * (mean - expected[lowest])

    effects = _effects(tallies, plan)
    factor = max(1 + sum(term.slope * term.belief.mean for term in effects), LEAST_TEAM_FACTOR)
    terms = [term._replace(slope=term.slope * base) for term in effects]
    terms.append(Term(WEAKEST, "", factor * (expected[lowest] - mean), weakest))
    error = evidence.outcome.success - base * factor
    unscored: list[tuple[StepRecord, float]] = []
    for position, (step, weight, score) in enumerate(zip(plan.steps, weights, scores, strict=True)):
        if score is None:
            slope = factor * (weight + weakest.mean * ((position == lowest) - weight))
            terms.append(Term(SCORE, _cell(step), slope, beliefs[position], step.agent_id))
            unscored.append((step, slope))
        else:
            error -= factor * weight * (score - expected[position])

    doubt = doubt_of(terms)
    if graded and evidence.outcome.success not in (0, 1):
        source = SCORE_NOISE if unscored else QUALITY_NOISE
        noise = tallies.noise(source)
        tallies.observe_noise(source, error, doubt)
    else:
        noise = VERDICT_NOISE / evidence.weight
    if evidence.weight == 1:
        for step, slope in unscored:
            _watch_for_shift(tallies, step, min(slope, 1.0) * error / sqrt(noise + doubt))
    tallies.observe(terms, error, noise)


def _effects(tallies: Tallies, plan: PlanRecord) -> list[Term]:
    workers = plan.workers
    pairs = [tallies.term(PAIR, 1.0, joint_name(*pair)) for pair in combinations(workers, 2)]
    return [
        tallies.term(PER_LINK, len(workers) - 1),
        tallies.term(PER_PAIR, len(pairs)),
        tallies.term(PER_SWITCH, min(plan.switch_loss, 1.0)),
        tallies.term(PER_LOG_STEPS, log(len(plan.steps))),
        *pairs,
    ]


def _watch_for_shift(tallies: Tallies, step: StepRecord, surprise: float) -> None:
    """A run of surprises in one direction means that the agent has changed, and its past matters less."""
    memory = tallies.state.skill(step.agent_id, step.skill)
    surprise = min(max(surprise, -_LARGEST_STEP), _LARGEST_STEP)
    memory.rise = max(memory.rise + surprise - _SLACK, 0.0)
    memory.fall = max(memory.fall - surprise - _SLACK, 0.0)
    if max(memory.rise, memory.fall) > _ALARM:
        memory.rise = memory.fall = 0.0
        memory.shifted = True
        tallies.reopen(SCORE, _cell(step), SHIFTED_SCORE_SD)


def _cell(step: StepRecord) -> str:
    return joint_name(step.agent_id, step.skill)
