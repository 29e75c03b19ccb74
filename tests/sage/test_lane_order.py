"""Who gets the goals, given how each lane's attempts end."""

import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.sage.lane_history import KEPT_TRIALS, LaneHistory, LaneMemory, Totals, Trial
from dsh_sidecar.sage.lane_order import Candidate, rank


def lane(rate=0.8, cost=1.0, otherwise="failed", ms=None):
    """A lane's ending for a goal of some ease, from 0 to 1."""
    return lambda ease: ("passed" if ease > 1 - rate else otherwise, cost, ms)


def order(history, names, failed=(), left=2, cap_usd=None, cap_ms=None, cards=None):
    candidates = [Candidate(name, (cards or {}).get(name)) for name in names]
    return rank(history, candidates, failed, left, cap_usd, cap_ms)


def firsts(lanes, history=None, goals=100, attempts=2, **options):
    """How often each lane went first. A goal's ease is mostly the same for all lanes."""
    history, chance, counts = history or LaneHistory(), random.Random(1), Counter()
    for goal in range(goals):
        ease, failed = chance.random(), []
        for number in range(min(attempts, len(lanes))):
            name = order(history, lanes, failed, attempts - number, **options)[0].lane
            counts[name] += not number
            result, cost, ms = lanes[name](ease if chance.random() < 0.65 else chance.random())
            history.add(Trial(name, str(goal), number, result, number, cost, ms))
            if result != "failed":
                break
            failed.append(name)
    return counts


def history_of(**results):
    history = LaneHistory()
    for name, trials in results.items():
        for number, (result, cost) in enumerate(trials):
            history.add(Trial(name, f"{name}{number}", 1, result, cost=cost))
    return history


@pytest.mark.parametrize(
    ("loser", "options"),
    [
        pytest.param(lane(0.81, cost=14), {}, id="is dearer and no better"),
        pytest.param(lane(0, 2.0, "cost_cap"), {"cap_usd": 2}, id="is always stopped at the cost cap"),
        pytest.param(lane(0, 0.1, "time_cap", ms=59e3), {"cap_ms": 60e3}, id="is cheap and always too slow"),
        pytest.param(lane(0, 0.1, "no_verdict"), {}, id="is cheap and never gets a verdict"),
        pytest.param(lane(0, None, "no_verdict"), {}, id="cannot start"),
        pytest.param(lane(0.8, None), {}, id="reports no cost"),
        pytest.param(lane(0.8, 0.0), {}, id="reports a cost of nothing"),
        pytest.param(lane(0.2), {}, id="mostly fails"),
        pytest.param(lane(0.2), {"attempts": 1}, id="mostly fails, with no second attempt"),
    ],
)
@pytest.mark.parametrize("step", [1, -1], ids=["listed first", "listed last"])
def test_a_lane_loses_its_turn_when_it(loser, options, step):
    lanes = dict([("loser", loser), ("good", lane())][::step])
    assert 1 <= firsts(lanes, **options)["loser"] <= 10


def test_a_nearly_free_lane_that_never_passes_does_not_use_up_an_attempt_for_long():
    assert firsts({"junk": lane(0, 0.001), "good": lane(), "other": lane()})["junk"] <= 20


def test_a_cheap_lane_goes_first_only_while_a_failure_would_be_caught():
    lanes = {"strong": lane(0.9, 1.0), "cheap": lane(0.6, 0.2)}
    assert firsts(lanes)["cheap"] >= 90
    assert firsts(lanes, attempts=1)["strong"] >= 80


def test_where_no_lane_gets_a_verdict_the_cheap_one_keeps_the_work():
    assert firsts({"dear": lane(0, 5, "no_verdict"), "cheap": lane(0, 1, "no_verdict")})["cheap"] >= 85


def test_a_lane_of_unknown_cost_wins_by_solving_clearly_more():
    assert firsts({"priced": lane(0.35), "unpriced": lane(0.9, None)})["unpriced"] >= 60


def test_a_mended_lane_wins_its_turn_back():
    history = LaneHistory()
    firsts({"mended": lane(0, None, "no_verdict"), "dear": lane(cost=5)}, history, goals=20)
    assert firsts({"mended": lane(), "dear": lane(cost=5)}, history)["mended"] >= 70


def test_a_cap_counts_only_against_runs_that_have_such_a_cap():
    history = history_of(big=[("passed", 3.0)] * 9, small=[("passed", 1.0), ("failed", 1.0)] * 5)
    assert order(history, ["small", "big"], left=1)[0].lane == "big"
    small, big = order(history, ["big", "small"], left=1, cap_usd=2)
    assert (small.lane, big.reason) == ("small", "big often does not finish within this run's cap.")
    stopped = history_of(cheap=[("cost_cap", 0.5)] * 5, dear=[("passed", 3.0)] * 5)
    assert order(stopped, ["dear", "cheap"], cap_usd=10)[0].lane == "cheap"


def test_a_fallback_lane_is_not_blamed_for_the_hard_goals():
    history = LaneHistory()
    firsts({"cheap": lane(0.7, 0.1), "fallback": lane(0.7)}, history, goals=200)
    assert history.figures("fallback").pass_rate < 0.5
    [as_first] = order(history, ["fallback"])
    [as_second] = order(history, ["fallback"], ["cheap"])
    assert as_first.success == pytest.approx(0.7, abs=0.1)
    assert as_second.success == pytest.approx(history.figures("fallback").pass_rate, abs=0.1)


def test_a_lane_that_declares_only_other_skills_gets_no_coding_goal():
    cards = {
        "reviewer": Agent("reviewer", {"review": 0.95}, 0.1, 1),
        "coder": Agent("coder", {"code": 0.6}, 2, 1),
    }
    assert firsts({"reviewer": lane(1, 0.1), "coder": lane(0.5)}, attempts=1, cards=cards) == {"coder": 100}
    assert [each.lane for each in order(LaneHistory(), ["reviewer"], cards=cards)] == ["reviewer"]


def test_declared_numbers_set_only_the_first_order():
    cards = {
        "boaster": Agent("boaster", {"code": 1}, 0.01, 1),
        "modest": Agent("modest", {"code": 0.3}, 50, 1),
    }
    assert order(LaneHistory(), ["modest", "boaster"], cards=cards)[0].lane == "boaster"
    assert firsts({"boaster": lane(0.3, 2), "modest": lane()}, cards=cards)["modest"] >= 95


def test_each_choice_says_why():
    history = history_of(
        codex=[("passed", 0.287)] * 7 + [("failed", 0.287)] * 3,
        free=[("passed", None)],
        mute=[("no_verdict", 1.0)] * 3,
    )
    assert [each.reason for each in order(history, ["mute", "free", "codex", "new"])] == [
        "new has not been tried yet.",
        "codex has solved 7 of 10 goals, at $0.41 for each solved one.",
        "free has solved 1 of 1 goal, at an unknown cost.",
        "mute often ends without a verdict.",
    ]
    assert [each.reason for each in order(history, ["codex", "new"], ["codex"])] == [
        "codex failed this goal, and new has not been tried yet.",
        "codex has failed this goal before.",
    ]


def test_the_history_is_bounded_and_its_figures_are_not():
    history = history_of(only=[("passed", 1.0), ("failed", 3.0)] * KEPT_TRIALS)
    assert len(history.lanes["only"].trials) == KEPT_TRIALS
    assert history.figures("only") == (2 * KEPT_TRIALS, 0.5, 4.0, None)
    assert history.figures("unknown") == (0, None, None, None)


AMOUNTS = st.sampled_from([0.0, 5e-324, 1e-9, 1.0, 1e15])
COUNTS = st.sampled_from([0, 1, 10**15])
TOTALS = st.builds(Totals, *[AMOUNTS] * 8)
RESULTS = st.sampled_from(["passed", "failed", "no_verdict", "cost_cap", "time_cap"])
TRIALS = st.builds(Trial, st.just("a"), st.just("r"), COUNTS, RESULTS, COUNTS, AMOUNTS, AMOUNTS, COUNTS)
MEMORIES = st.builds(LaneMemory, st.lists(TRIALS, max_size=3), TOTALS, TOTALS, COUNTS)


@given(MEMORIES, MEMORIES, COUNTS, TRIALS, st.sampled_from([[], ["a"]]), st.integers(1, 2))
def test_any_history_that_an_import_lets_in_can_be_ranked_and_added_to(a, b, clock, trial, failed, left):
    history = LaneHistory(clock, {"a": a, "b": b})
    history.add(trial)
    history.overturn(trial)
    history = msgspec.json.decode(msgspec.json.encode(history), type=LaneHistory)
    choices = order(history, "abc", failed, left, cap_usd=1)
    assert sorted(each.lane for each in choices) == ["a", "b", "c"]
    assert all(0 <= each.success <= 1 for each in choices)
