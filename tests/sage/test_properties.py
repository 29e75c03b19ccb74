"""What holds for any catalog, task and history."""

import random

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import Decision, RouteInput
from dsh_sidecar.sage import search
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.sage.router import Router
from tests.bench.sage.speed import generate
from tests.sage.building import agent, assert_keeps_the_limits, config, decide, decode, evidence, step

SKILLS = ("a", "b", "c")

fractions = st.floats(0, 1)
amounts = st.floats(0.1, 10) | st.floats(0, 1e15)
positives = st.floats(0.5, 40) | st.floats(1e-12, 1e15)


def subsets(names, most=None):
    return st.lists(st.sampled_from(names), unique=True, max_size=most) if names else st.just([])


@st.composite
def catalogs(draw):
    cards = [
        {
            "agentId": f"agent{number}",
            "skills": {skill: draw(fractions) for skill in (draw(subsets(SKILLS)) if number else SKILLS)},
            "cost": draw(amounts),
            "latencyMs": draw(amounts),
            "permissions": draw(subsets(["repo"])),
            "availability": draw(st.sampled_from([1, 1, 1, 0.3, 0])),
            "load": draw(fractions),
        }
        for number in range(draw(st.integers(1, 9)))
    ]
    return config(
        *cards,
        incumbentId=draw(st.sampled_from(cards))["agentId"],
        maxCollaborators=draw(st.none() | st.integers(0, len(cards))),
        beamWidth=draw(st.integers(1, 8)),
        exploration=draw(st.booleans()),
    )


@st.composite
def requests(draw, ids):
    names = [f"step{number}" for number in range(draw(st.integers(1, 7)))]
    steps = [
        step(
            name,
            *draw(subsets(names[:position])),
            skill=draw(st.sampled_from(SKILLS)),
            weight=draw(positives),
            minimum=draw(fractions),
        )
        for position, name in enumerate(names)
    ]
    task = {
        "requirements": draw(st.permutations(steps)),
        "budget": draw(st.none() | positives),
        "deadlineMs": draw(st.none() | positives),
        "requiredPermissions": draw(subsets(["repo"])),
    }
    task |= draw(
        st.fixed_dictionaries(
            {},
            optional={
                "value": positives,
                "progress": fractions,
                "handoffFriction": amounts,
                "coordinationOverhead": amounts,
            },
        )
    )
    state = st.fixed_dictionaries(
        {
            "activeAgents": subsets(ids),
            "activeMode": st.sampled_from(["self", "handoff", "collaborate"]),
            "completedRequirements": subsets(names, len(names) - 1),
            "failedAgents": subsets(ids, 2),
        }
    )
    bid = st.fixed_dictionaries(
        {
            "agentId": st.sampled_from(ids),
            "quotedCost": amounts,
            "promisedLatencyMs": amounts,
            "confidence": fractions,
        }
    )
    return decode(
        {"task": task, "state": draw(st.none() | state), "bids": draw(st.lists(bid, max_size=2))}, RouteInput
    )


@given(st.data())
def test_every_decision_keeps_the_hard_limits_whatever_has_been_learned(data):
    catalog, learner = data.draw(catalogs()), Learner()
    ids, router = [each.agent_id for each in catalog.agents], Router(catalog)
    for _ in range(3):
        request = data.draw(requests(ids))
        try:
            decision, plan = router.route(request, learner)
        except SidecarError as error:
            reasons = error.data["excluded"]
        else:
            reasons = None
        if reasons:
            assert sorted(each["agentId"] for each in reasons) == ids
            continue
        assert_keeps_the_limits(catalog, request, decision)
        # NaN and infinity would come back as null, and be refused.
        assert msgspec.json.decode(msgspec.json.encode(decision), type=Decision) == decision
        scores = {name: data.draw(fractions) for name in data.draw(subsets(list(decision.assignments)))}
        outcome = {
            "requirementScores": scores,
            "actualCost": data.draw(amounts),
            "actualLatencyMs": data.draw(amounts),
        }
        report = evidence(plan, data.draw(fractions), data.draw(st.just(1.0) | fractions), **outcome)
        lesson = learner.learn(report)
        if data.draw(st.booleans()):
            learner.learn(report, replaces=lesson)
        learner = Learner(learner.state())


@pytest.mark.parametrize("seed", range(10))
def test_an_agent_that_fits_alone_is_never_overlooked(seed):
    chance = random.Random(seed)
    dear = [agent(f"dear{number}", cost=chance.uniform(2, 9), code=0.95) for number in range(60)]
    dear.insert(chance.randrange(60), agent("cheap", code=0.1))
    steps = [step(f"s{number}", skill="code") for number in range(chance.randint(1, 8))]
    assert decide(config(*dear), *steps, budget=1.15).agents == ["cheap"]


def test_the_bounded_search_comes_close_to_the_full_one(monkeypatch):
    def utilities():
        found = []
        for seed in range(30):
            cards, [task] = generate(agents=8, steps=4, seed=seed, tasks=1)
            steps, limits = task.pop("requirements"), {"budget": 0.2 + seed / 100, "deadlineMs": 1200}
            found.append(decide(config(*cards), *steps, **limits).utility)
        return np.array(found)

    bounded = utilities()
    monkeypatch.setattr(search, "_FULL_SEARCH_PLANS", 8**4)
    loss = utilities() - bounded
    assert loss.min() > -1e-9
    assert loss.mean() < 0.002
