"""An attempt that has ended, and what it proves about its lane."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from dsh_sidecar.learning.verdicts import exceeds_quote, measured
from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.runs import Classification
from dsh_sidecar.protocol.sage import Agent, default_agents
from dsh_sidecar.sage.evidence import Evidence, PlanRecord, solo_plan
from dsh_sidecar.sage.lane_history import Trial, TrialResult
from dsh_sidecar.sage.lane_order import CODING, failure_weight
from dsh_sidecar.store.learning import Teaching
from dsh_sidecar.stored import Stored

# A classification that is not here says nothing about the lane.
_RESULTS: dict[Classification, TrialResult] = {
    "succeeded": "passed",
    "contract_open": "passed",
    "verification_failed": "failed",
    "goal_rejected": "failed",
    "stories_failed": "failed",
    "token_ceiling": "failed",
    "failed": "failed",
    "planning_failed": "failed",
    "no_result": "failed",
    "untested": "no_verdict",
    "unverified": "no_verdict",
    "push_failed": "no_verdict",
}
# These end before the work is done, so their time and cost would make a broken lane look fast and cheap.
_ENDED_EARLY: set[Classification] = {"planning_failed", "no_result"}
[_USUAL_CARD] = [agent for agent in default_agents() if agent.is_baro]


class Hire(Stored):
    """What a lane was hired for and at what quote: a dsh agent's card, or a step of an orchestration."""

    plan: PlanRecord
    learner: str = DEFAULT_LEARNER

    @classmethod
    def of(cls, card: Agent) -> "Hire":
        """For a whole goal. It holds the card's numbers, and none of its `args` or `env`."""
        skill = (
            CODING if CODING in card.skills else max(card.skills, key=card.skills.__getitem__, default=CODING)
        )
        return cls(solo_plan(card, skill))


class EndedAttempt(Stored):
    """`cause` says what the ending is about.

    - `work`: what the lane's agents did, so the classification is taken at its word.
    - `lane`: the lane cannot run as it is set up, as with a bad flag or a missing command.
    - `elsewhere`: a usage limit, a login, a base that was already broken, a directory that is gone.
    """

    run_id: str
    number: int
    lane: str
    classification: Classification
    cause: Literal["work", "lane", "elsewhere"] = "work"
    cost_usd: float | None = None
    active_ms: int | None = None
    # The lanes whose work on this goal had already failed.
    failed_before: list[str] = field(default_factory=list)
    # The run's own cap that stopped it.
    cap: Literal["cost", "time"] | None = None
    hire: Hire | None = None


def teaching_of(attempt: EndedAttempt) -> Teaching | None:
    """The trial for the lanes' order, and the same as evidence for routing. None if it says nothing."""
    if (result := _result(attempt)) is None:
        return None
    has_worked = attempt.cause == "work" and attempt.classification not in _ENDED_EARLY
    spent = (attempt.cost_usd, attempt.active_ms) if has_worked else (None, None)
    outcome = measured(result == "passed", *spent)
    failures = len(attempt.failed_before)
    trial = Trial(
        attempt.lane,
        attempt.run_id,
        attempt.number,
        result,
        failures,
        outcome.actual_cost,
        outcome.actual_latency_ms,
    )
    hire = attempt.hire or Hire.of(replace(_USUAL_CARD, agent_id=attempt.lane))
    weight = {"passed": 1.0, "failed": failure_weight(failures)}.get(result, 0.0)
    # Routing would take what a stopped attempt spent for the price of the whole.
    is_cut_short = attempt.cap is not None and not exceeds_quote(hire.plan, *spent)
    evidence = [Evidence(hire.plan, outcome, weight)] if attempt.cause == "work" and not is_cut_short else []
    return Teaching(evidence, trial=trial, has_no_card=attempt.hire is None)


def correction(attempt: EndedAttempt) -> Teaching | None:
    """What makes a failure of an attempt that has been taught. None if it was one, or said nothing."""
    taught = teaching_of(attempt)
    if not (taught and taught.trial and taught.trial.result in ("passed", "no_verdict") and taught.evidence):
        return None
    weight = 1.0 if taught.trial.result == "passed" else failure_weight(taught.trial.failures_before)
    failure = Evidence(taught.evidence[0].plan, measured(False, None, None), weight)
    return replace(taught, evidence=[failure], overturns=True)


def _result(attempt: EndedAttempt) -> TrialResult | None:
    if attempt.cause != "work":
        return "no_verdict" if attempt.cause == "lane" else None
    if attempt.cap:
        return "cost_cap" if attempt.cap == "cost" else "time_cap"
    return _RESULTS.get(attempt.classification)
