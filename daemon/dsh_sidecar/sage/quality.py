"""How the steps' scores make up a plan's quality, and what an outcome's scores teach.

quality = (mean - weakest * (mean - lowest)) * (1 + team effects + pair effects + switching)
"""

from itertools import combinations
from math import log, sqrt

import numpy as np

from dsh_sidecar.sage.evidence import Evidence, PlanRecord, StepRecord
from dsh_sidecar.sage.ledger import Belief, Ledger, Noise, Quantity, Term, doubt_of, joint_name
from dsh_sidecar.sage.skills import SCORE, SHIFT_SD, SkillTable

WEAKEST = Quantity("weakest", mean=0.25, sd=0.15, drift=0.003)
PER_LINK = Quantity("perLink", mean=-0.02, sd=0.03, drift=0.001)
PER_PAIR = Quantity("perPair", mean=0.0, sd=0.015, drift=0.0005)
PER_SWITCH = Quantity("perSwitch", mean=-0.7, sd=0.4, drift=0.005)
# The same for every plan of a task. It keeps long tasks' failures from being blamed on teams.
PER_LOG_STEPS = Quantity("perLogSteps", mean=0.0, sd=0.02, drift=0.0005)
PAIR = Quantity("pair", mean=0.0, sd=0.03, drift=0.001)

# The variance of one pass or fail at the rates that matter, around 0.7.
VERDICT_NOISE = 0.2
# A pair score of 1 stands for this gain in quality, and one of 0 for this loss.
PAIR_SCORE_RANGE = 0.15
PAIR_SCORE_NOISE = 0.08**2

_SCORE_NOISE = Noise("scoreNoise", first_guess=0.15**2, least=0.04**2)
_QUALITY_NOISE = Noise("qualityNoise", first_guess=0.1**2, least=0.02**2)
# The part of a score's noise that is the task's difficulty, and so common to its steps.
_SHARED_NOISE = 0.4
# A two-sided CUSUM, in standard deviations.
_SLACK, _ALARM, _LARGEST_STEP = 0.75, 4.0, 3.0


def learn_quality(ledger: Ledger, table: SkillTable, evidence: Evidence) -> None:
    steps = evidence.judged_steps
    if not steps or (not evidence.weight and not evidence.verified):
        return
    means, sds = table.expect(
        table.rows([step.skill for step in steps]),
        table.columns([step.agent_id for step in steps]),
        np.array([step.declared for step in steps]),
    )
    beliefs = [Belief(mean, sd**2) for mean, sd in zip(means.tolist(), sds.tolist(), strict=True)]
    graded = _is_graded(evidence)
    _learn_scores(ledger, evidence, list(zip(steps, beliefs, strict=True)), graded)
    if not evidence.skipped and evidence.weight:
        _learn_success(ledger, evidence, beliefs, graded)
    for pair in evidence.outcome.pair_scores:
        precision = evidence.weight / PAIR_SCORE_NOISE
        effect = (2 * pair.score - 1) * PAIR_SCORE_RANGE
        ledger.add(PAIR, joint_name(*sorted(pair.agents)), precision, precision * effect)


def _is_graded(evidence: Evidence) -> bool:
    """Whether the scores are trusted measurements, whose noise can be learned, or mere passes and fails."""
    outcome = evidence.outcome
    values = [outcome.success, *outcome.requirement_scores.values(), *outcome.agent_scores.values()]
    return evidence.weight == 1 and any(0 < value < 1 for value in values)


def _learn_scores(
    ledger: Ledger, evidence: Evidence, steps: list[tuple[StepRecord, Belief]], graded: bool
) -> None:
    scored = [
        (step, belief, score) for step, belief in steps if (score := evidence.score_of(step)) is not None
    ]
    noise = ledger.noise(_SCORE_NOISE) if graded else VERDICT_NOISE
    shared = _SHARED_NOISE * noise * graded
    own = noise - shared
    clarity = [1 / (own + belief.variance) for _, belief, _ in scored]
    pulls = [clear * (score - belief.mean) for clear, (_, belief, score) in zip(clarity, scored, strict=True)]
    all_clarity, all_pull = sum(clarity), sum(pulls)
    for (step, belief, score), clear, pull in zip(scored, clarity, pulls, strict=True):
        weight = 1.0 if step.requirement in evidence.verified else evidence.weight
        # The other steps tell how easy this task was.
        ease_variance = shared / (1 + shared * (all_clarity - clear))
        adjusted = score - ease_variance * (all_pull - pull)
        variance = own + ease_variance
        if graded:
            ledger.observe_noise(_SCORE_NOISE, score - belief.mean, belief.variance)
        if weight == 1:
            _watch_for_shift(ledger, step, (adjusted - belief.mean) / sqrt(variance + belief.variance))
        ledger.add(SCORE, _cell(step), weight / variance, weight * adjusted / variance)


def _learn_success(ledger: Ledger, evidence: Evidence, beliefs: list[Belief], graded: bool) -> None:
    """The overall result teaches how scores combine, and credits the steps that have no score."""
    plan = evidence.plan
    size = sum(step.share for step in plan.steps)
    weights = [step.share / size for step in plan.steps]
    scores = [evidence.score_of(step) for step in plan.steps]
    expected = [belief.mean for belief in beliefs]
    lowest = expected.index(min(expected))
    mean = sum(weight * value for weight, value in zip(weights, expected, strict=True))
    weakest = ledger.belief(WEAKEST)
    base = mean - weakest.mean * (mean - expected[lowest])

    effects = _effects(ledger, plan)
    factor = max(1 + sum(term.slope * term.belief.mean for term in effects), 0.1)
    terms = [term._replace(slope=term.slope * base) for term in effects]
    terms.append(Term(WEAKEST, "", factor * (expected[lowest] - mean), weakest))
    error = evidence.outcome.success - base * factor
    unscored: dict[str, tuple[StepRecord, Term]] = {}
    for position, (step, weight, score) in enumerate(zip(plan.steps, weights, scores, strict=True)):
        if score is not None:
            error -= factor * weight * (score - expected[position])
            continue
        slope = factor * (weight + weakest.mean * ((position == lowest) - weight))
        name = _cell(step)
        slope += unscored[name][1].slope if name in unscored else 0.0
        unscored[name] = step, Term(SCORE, name, slope, beliefs[position])
    terms += [term for _, term in unscored.values()]

    doubt = doubt_of(terms)
    if graded and evidence.outcome.success not in (0, 1):
        source = _SCORE_NOISE if unscored else _QUALITY_NOISE
        noise = ledger.noise(source)
        ledger.observe_noise(source, error, doubt)
    else:
        noise = VERDICT_NOISE / evidence.weight
    if evidence.weight == 1:
        for step, term in unscored.values():
            _watch_for_shift(ledger, step, min(term.slope, 1.0) * error / sqrt(noise + doubt))
    ledger.observe(terms, error, noise)


def _effects(ledger: Ledger, plan: PlanRecord) -> list[Term]:
    workers = plan.workers
    pairs = [ledger.term(PAIR, 1.0, joint_name(*pair)) for pair in combinations(workers, 2)]
    return [
        ledger.term(PER_LINK, len(workers) - 1),
        ledger.term(PER_PAIR, len(pairs)),
        ledger.term(PER_SWITCH, min(plan.switch_loss, 1.0)),
        ledger.term(PER_LOG_STEPS, log(len(plan.steps))),
        *pairs,
    ]


def _watch_for_shift(ledger: Ledger, step: StepRecord, surprise: float) -> None:
    """A run of surprises in one direction means that the agent has changed, and its past matters less."""
    memory = ledger.state.skill(step.agent_id, step.skill)
    surprise = min(max(surprise, -_LARGEST_STEP), _LARGEST_STEP)
    memory.rise = max(memory.rise + surprise - _SLACK, 0.0)
    memory.fall = max(memory.fall - surprise - _SLACK, 0.0)
    if max(memory.rise, memory.fall) > _ALARM:
        memory.rise = memory.fall = 0.0
        memory.shifted = True
        ledger.reopen(SCORE, _cell(step), SHIFT_SD)


def _cell(step: StepRecord) -> str:
    return joint_name(step.agent_id, step.skill)
