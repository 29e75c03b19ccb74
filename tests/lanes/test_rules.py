"""The pure rules: what follows an attempt, how long a lane pauses, and which lanes are open."""

import itertools

import pytest

from dsh_sidecar.lanes.catalog import lanes_for
from dsh_sidecar.lanes.next_move import MAX_INTERRUPTIONS, MAX_REFUSALS, Tried, next_move
from dsh_sidecar.lanes.openings import Option, open_lanes
from dsh_sidecar.lanes.pauses import WHOLE_QUEUE, after_refusal
from dsh_sidecar.protocol.sage import Agent, default_agents
from dsh_sidecar.protocol.settings import Lane
from dsh_sidecar.runs.lifecycle import MOVES, Concluding, Course, Finished, Following, Queued
from dsh_sidecar.store.lanes import Pause

NOW, MINUTE, DAY = 1_800_000_000_000, 60_000, 86_400_000


@pytest.mark.parametrize(
    ("tried", "changes", "move"),
    [
        ("a:final", {}, "finish"),
        ("a:failed", {}, "start_again"),
        ("a:failed", {"lanes": "a"}, "finish"),
        ("a:failed", {"max_attempts": 1}, "finish"),
        ("a:failed", {"may_go_on": False}, "finish"),
        ("a:failed", {"can_wait": False}, "start_again"),
        ("a:failed b:failed", {}, "finish"),
        ("a:failed b:failed", {"max_attempts": 3}, "start_again"),
        ("a:refused b:refused c:failed", {}, "start_again"),
        ("a:refused", {"lanes": "a"}, "go_on"),
        ("a:refused", {"lanes": "a", "can_wait": False}, "finish"),
        ("a:refused", {"can_wait": False}, "go_on"),
        ("a:failed b:refused", {"lanes": "ab", "can_wait": False}, "finish"),
        ("a:refused " * MAX_REFUSALS, {}, "finish"),
        ("a:broken", {"max_attempts": 1}, "go_on"),
        ("a:broken b:broken c:broken", {}, "finish"),
        ("a:interrupted", {"lanes": "a"}, "go_on"),
        ("a:interrupted", {"can_wait": False}, "finish"),
        ("a:interrupted", {"may_go_on": False}, "finish"),
        ("a:interrupted " * (MAX_INTERRUPTIONS + 1), {}, "finish"),
    ],
)
def test_what_follows_an_attempt(tried, changes, move):
    terms = {"lanes": "abc", "max_attempts": 2, "can_wait": True, "may_go_on": True} | changes
    assert next_move([Tried(*each.split(":")) for each in tried.split()], **terms) == move


def test_a_run_can_always_finish_and_can_make_no_move_outside_the_table():
    reached = {Following}
    for _ in MOVES:
        reached |= {to for state in reached for to in MOVES[state]}
    assert reached == set(MOVES)
    assert all(Concluding in moves for state, moves in MOVES.items() if state not in (Concluding, Finished))
    with pytest.raises(RuntimeError, match="from Concluding to Queued"):
        Course(Concluding()).moved(Queued())


def test_a_lane_pauses_until_the_reset_that_its_provider_names():
    assert after_refusal(None, "rate_limit", NOW + 3 * DAY, began_at=NOW - 1, now=NOW).until == NOW + 3 * DAY


def test_attempts_that_meet_the_same_limit_lengthen_the_pause_only_with_a_later_reset():
    pause = after_refusal(None, "rate_limit", None, began_at=NOW - 9, now=NOW)
    assert after_refusal(pause, "rate_limit", None, began_at=NOW - 5, now=NOW + 1) == pause
    longer = after_refusal(pause, "rate_limit", NOW + DAY, began_at=NOW - 5, now=NOW + 1)
    assert (longer.until, longer.strikes) == (NOW + DAY, 1)


@pytest.mark.parametrize(
    ("fault", "ahead"),
    [("login", None), *(("rate_limit", ahead) for ahead in (None, -DAY, 0, 1, 90 * DAY))],
)
def test_a_lane_that_refuses_for_ever_is_tried_ever_less_often_and_then_waits_for_a_person(fault, ahead):
    now, pause, waits = NOW, None, []
    while not pause or pause.until:
        pause = after_refusal(pause, fault, None if ahead is None else now + ahead, began_at=now, now=now)
        waits.append(pause.until and pause.until - now)
        now = (pause.until or now) + 1
    waits.pop()
    assert waits == sorted(waits)
    assert sum(wait < MINUTE for wait in waits) <= 6
    assert DAY / 2 < now - NOW < 2 * DAY


LIMITED, LOGGED_OUT, BY_HAND = (
    Pause("rate_limit", NOW - 9, NOW + 9),
    Pause("login", NOW - 9, NOW + 5),
    Pause("paused", 0),
)
OVER = Pause("rate_limit", NOW - 9, NOW - 5)


@pytest.mark.parametrize(
    ("options", "pauses", "background", "attended"),
    [
        ([Option("a"), Option("b")], {}, ["a", "b"], ["a", "b"]),
        ([Option("a"), Option("b")], {"a": LIMITED}, ["b"], ["b"]),
        ([Option("a"), Option("b")], {"a": LOGGED_OUT, "b": LIMITED}, ("rate_limit", NOW + 9), ["a", "b"]),
        ([Option("a"), Option("b")], {"a": BY_HAND, "b": LOGGED_OUT}, ("paused", None), ["b"]),
        ([Option("a")], {"a": LOGGED_OUT}, ("login", None), ["a"]),
        ([Option("a")], {WHOLE_QUEUE: BY_HAND}, ("paused", None), ["a"]),
        ([Option("a", [NOW - 20])], {"a": OVER}, ["a"], ["a"]),
        ([Option("a", [NOW - 1])], {"a": OVER}, ("rate_limit", None), ["a"]),
        ([Option("a", [NOW], 1), Option("b")], {}, ["b"], ["b"]),
        ([Option("a", [NOW], 1)], {}, [], []),
        ([Option("a", lacking=["KEY"]), Option("b")], {}, ["b"], ["b"]),
        ([Option("a", lacking=["KEY"])], {}, ("credentials", None), ("credentials", None)),
    ],
)
def test_which_lanes_are_open(options, pauses, background, attended):
    for is_attended, expected in ((False, background), (True, attended)):
        opening = open_lanes(options, pauses, NOW, is_attended=is_attended, can_wait=not is_attended)
        assert (opening if isinstance(opening, list) else (opening.reason, opening.until)) == expected


def test_a_dsh_agent_is_a_lane_beside_the_configured_ones_unless_it_does_no_coding():
    agents = [
        Agent(name, {skill: 0.9}, 1, 1, subagent_provider="baro", availability=availability)
        for name, skill, availability in (
            ("coder", "code", 1),
            ("reviewer", "review", 1),
            ("away", "code", 0),
        )
    ]

    def names(*sources, named=None):
        return [
            lane.name
            for lane in lanes_for({"own": Lane()}, [*itertools.chain(*sources)], implied="baro", named=named)
        ]

    assert names(default_agents()) == ["own"]
    assert names(default_agents(), agents) == ["own", "coder"]
    assert names(agents, named="reviewer") == ["reviewer"]
