import msgspec
import pytest
from msgspec.structs import replace

from dsh_sidecar.sage.evidence import SELF_REPORT_WEIGHT, solo_plan
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.snapshot import BetaSnapshot
from dsh_sidecar.sage.state import LearnerState
from tests.sage.building import agent, config, decide, evidence, learned, refusal, route, stats, step, teach

TEAM = config(agent("ada", code=0.8, docs=0.4), agent("bo", code=0.4, docs=0.8), exploration=False)
ADA, BO = TEAM.agents
BOTH = step("code"), step("docs")


@pytest.fixture
def learner():
    return Learner()


def test_a_card_is_believed_until_outcomes_say_otherwise(learner):
    before = learned(learner, ADA)
    teach(learner, ADA, False, times=30)
    after = learned(learner, ADA)
    assert before.learned == pytest.approx(0.8)
    assert after.learned < 0.2
    assert (after.declared, after.outcomes) == (0.8, 30)


def test_what_an_agent_shows_in_one_skill_carries_over_in_part(learner):
    teach(learner, ADA, 0.95, times=10)
    assert 0 < learned(learner, ADA, "docs").learned - 0.4 < learned(learner, ADA).learned - 0.8


def test_one_success_bit_is_shared_among_the_owners_by_their_share_of_the_work(learner):
    plan = route(TEAM, step("code", weight=3), step("docs"), value=10).plan
    learner.learn(evidence(plan, False))
    assert learned(learner, ADA).learned < learned(learner, BO, "docs").learned < 0.8


def test_scores_put_the_blame_where_it_belongs(learner):
    plan = route(TEAM, *BOTH).plan
    for _ in range(5):
        learner.learn(evidence(plan, 0.5, requirementScores={"code": 0.9}, agentScores={"bo": 0.2}))
    assert learned(learner, ADA).learned > 0.8
    assert learned(learner, BO, "docs").learned < 0.4


def test_an_agent_that_has_become_worse_soon_stops_being_the_favourite(learner):
    settings = config(agent("ada", code=0.9), agent("bo", code=0.7), exploration=False)
    teach(learner, settings.agents[0], True, times=300)
    teach(learner, settings.agents[0], False, times=6)
    assert decide(settings, step("code"), learner=learner).agents == ["bo"]


@pytest.mark.parametrize("pair_scores", [[], [{"agents": ["bo", "ada"], "score": 0}]])
def test_a_pair_that_works_badly_together_is_not_put_together_again(learner, pair_scores):
    trio = config(*msgspec.to_builtins(TEAM.agents), agent("cy", code=0.4, docs=0.79), exploration=False)
    plan = route(trio, *BOTH).plan
    assert plan.workers == ["ada", "bo"]
    scores = {"code": 0.8, "docs": 0.8}
    for _ in range(5):
        learner.learn(
            evidence(plan, 0.78 if pair_scores else 0.6, requirementScores=scores, pairScores=pair_scores)
        )
    assert decide(trio, *BOTH, learner=learner).agents == ["ada", "cy"]


def test_a_self_reported_score_counts_for_less_than_a_verdict():
    verified, claimed = Learner(), Learner()
    teach(verified, ADA, True, times=5)
    teach(claimed, ADA, 0.99, times=5, weight=SELF_REPORT_WEIGHT)
    assert 0 < learned(claimed, ADA).learned - 0.8 < (learned(verified, ADA).learned - 0.8) / 2


def test_evidence_of_no_weight_teaches_cost_and_time_alone(learner):
    teach(learner, ADA, False, weight=0.0, actualCost=50)
    assert (learned(learner, ADA).learned, learned(learner, ADA).outcomes) == (pytest.approx(0.8), 0)
    assert stats(learner, ADA).cost > 40


@pytest.mark.parametrize("ratio", [0.002, 3, 100])
def test_a_wrong_quote_is_put_right_within_a_few_runs(learner, ratio):
    teach(learner, ADA, True, times=5, actualCost=ratio, actualLatencyMs=1000 * ratio)
    decision = decide(config(msgspec.to_builtins(ADA)), step("code"), learner=learner, budget=1e3)
    assert (decision.cost, decision.latency_ms) == pytest.approx((ratio, 1000 * ratio), rel=0.05)


def test_one_run_that_ends_at_once_hardly_moves_the_expected_time(learner):
    teach(learner, ADA, True, times=10, actualLatencyMs=1000)
    teach(learner, ADA, False, actualLatencyMs=1)
    assert stats(learner, ADA).latency_ms > 850


@pytest.mark.parametrize("price", [0.2, 5])
def test_a_lasting_change_of_price_is_followed(learner, price):
    teach(learner, ADA, True, times=50, actualCost=1)
    teach(learner, ADA, True, times=5, actualCost=price)
    assert stats(learner, ADA).cost == pytest.approx(price, rel=0.1)


def test_a_corrected_card_is_not_multiplied_by_the_old_cards_error(learner):
    teach(learner, ADA, True, times=10, actualCost=5, actualLatencyMs=3000)
    corrected = replace(ADA, cost=5.0)
    for _ in range(2):
        now = stats(learner, corrected)
        assert (now.cost, now.latency_ms) == pytest.approx((5, 3000), rel=0.05)
        teach(learner, corrected, True, actualCost=5)


def test_a_bid_is_not_taken_for_a_new_card(learner):
    teach(learner, ADA, True, times=10, actualCost=2)
    bid = {"agentId": "ada", "quotedCost": 0.5, "promisedLatencyMs": 10}
    decision, plan = route(TEAM, step("code"), bids=[bid], learner=learner)
    learner.learn(evidence(plan, True))
    assert (decision.cost, stats(learner, ADA).cost) == pytest.approx((1, 2), rel=0.05)


def test_a_correction_leaves_what_the_right_report_would_have():
    corrected, direct = Learner(), Learner()
    plan = route(TEAM, *BOTH).plan
    right = evidence(plan, False, actualCost=1.5)
    lesson = corrected.learn(evidence(plan, 0.9, SELF_REPORT_WEIGHT, actualCost=40))
    corrected.learn(right, replaces=lesson)
    direct.learn(right)
    for card, skill in ((ADA, "code"), (BO, "docs")):
        assert learned(corrected, card, skill).outcomes == 1
        assert learned(corrected, card, skill).learned == pytest.approx(learned(direct, card, skill).learned)
        assert stats(corrected, card).cost == pytest.approx(stats(direct, card).cost, rel=0.01)


def test_a_late_correction_spares_the_outcomes_that_came_between():
    corrected, direct = Learner(), Learner()
    lesson = teach(corrected, ADA, False)
    teach(corrected, ADA, True, times=20)
    corrected.learn(evidence(lesson.evidence.plan, True), replaces=lesson)
    teach(direct, ADA, True, times=21)
    assert learned(corrected, ADA).outcomes == 21
    assert learned(corrected, ADA).learned == pytest.approx(learned(direct, ADA).learned, abs=0.005)


def test_a_learner_restored_from_json_goes_on_exactly_as_the_one_that_saved_it(learner):
    report = evidence(route(TEAM, *BOTH).plan, 0.6, actualCost=3, actualLatencyMs=700)
    for _ in range(7):
        learner.learn(report)
    restored = Learner(msgspec.json.decode(msgspec.json.encode(learner.state()), type=LearnerState))
    assert restored.learn(report) == learner.learn(report)
    assert restored.state() == learner.state()
    assert decide(TEAM, *BOTH, learner=restored) == decide(TEAM, *BOTH, learner=learner)


def test_the_state_does_not_grow_with_the_outcomes(learner):
    sizes = []
    for times in (10, 300):
        teach(learner, ADA, 0.8, times=times, actualCost=1, actualLatencyMs=1000)
        sizes.append(len(msgspec.msgpack.encode(learner.state())))
    assert sizes[1] < 1.1 * sizes[0]


def test_agents_come_and_go_without_losing_what_is_known(learner):
    teach(learner, ADA, 0.3, times=10)
    without = config(agent("cy", code=0.7))
    learner.learn(evidence(route(without, step("code"), learner=learner).plan, True))
    assert [each.agent_id for each in learner.statistics()] == ["ada", "cy"]
    assert learned(learner, ADA).learned == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("outcome", "field"),
    [
        ({"agentScores": {"bo": 1}}, "outcome.agentScores"),
        ({"requirementScores": {"docs": 1}}, "outcome.requirementScores"),
        ({"pairScores": [{"agents": ["ada", "ada"], "score": 1}]}, "outcome.pairScores[0].agents"),
        ({"actualCost": float("nan")}, "outcome.actualCost"),
    ],
)
def test_a_bad_outcome_is_refused_and_changes_nothing(learner, outcome, field):
    error = refusal(teach, learner, ADA, True, **outcome)
    assert (error.code, error.data["field"]) == ("SAGE_ROUTE_OUTCOME_INVALID", field)
    assert learner.state() == LearnerState()


@pytest.mark.parametrize("damage", [{"agent_id": "ghost"}, {"after": [0]}])
def test_a_damaged_plan_is_refused(learner, damage):
    plan = solo_plan(ADA, "code")
    plan.steps = [replace(plan.steps[0], **damage)]
    assert refusal(learner.learn, evidence(plan, True)).data["field"] == "plan.steps"


def test_the_originals_snapshot_is_absorbed_as_evidence(learner):
    untouched = {"alpha": 2, "beta": 2}
    snapshot = {
        "revision": 40,
        "reliability": {"ada": {"alpha": 10, "beta": 34}, "bo": untouched},
        "skillReliability": {"ada\0code": {"alpha": 10, "beta": 34}, "bo\0code": untouched},
        "synergy": {"ada\0bo": untouched},
        "costFidelity": {"ada": {"alpha": 22, "beta": 22}},
        "latencyFidelity": {"ada": untouched},
    }
    learner.absorb(msgspec.convert(snapshot, BetaSnapshot))
    [known] = learner.statistics()
    assert (known.agent_id, known.outcomes, known.cost) == ("ada", 40, None)
    assert learned(learner, ADA).learned == pytest.approx(0.2, abs=0.06)
    assert (stats(learner, ADA).cost, stats(learner, ADA).latency_ms) == pytest.approx((1.5, 1000), rel=0.03)
    assert decide(TEAM, step("code"), learner=learner).agents == ["bo"]
