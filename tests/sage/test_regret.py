"""A quick guard on the benchmark's results. The benchmark itself is `python -m tests.bench.sage`."""

import json

import numpy as np
import pytest

from tests.bench.sage import lanes, tables
from tests.bench.sage.play import play
from tests.bench.sage.populations import build
from tests.bench.sage.routers import Ours
from tests.support.shared import shared


@pytest.mark.parametrize(("name", "utility"), [("classic", 0.533), ("geometric", 0.465)])
def test_the_published_benchmarks_reach_their_targets(name, utility):
    result = tables.measure(name, tables.PUBLISHED_SEEDS, Ours)
    assert result["utility"] >= utility
    assert result["avoidableMiss"] <= 0.01


@pytest.mark.parametrize("name", ["liars", "drift", "binary", "newcomer"])
def test_regret_is_within_its_target_share_of_the_originals(name):
    theirs = json.loads(shared("sage/baseline.json").read_text())["worlds"]["results"][name]["regret"]
    assert (
        tables.measure(name, tables.PUBLISHED_SEEDS[:3], Ours)["regret"]
        <= tables.REGRET_TARGETS[name] * theirs
    )


def test_units_and_skill_names_make_no_difference():
    world = build("liars", seed=1, steps=120)
    assert play(world, tables.disguised)["regretByTask"] == pytest.approx(play(world, Ours)["regretByTask"])


def test_two_attempts_solve_more_than_the_strongest_lane_for_less():
    """Five simulated lanes, where a dearer one is a little stronger and failures go together."""
    chance = np.random.default_rng(1)
    skill = chance.normal(0, 2, (400, 1)) + np.linspace(0.8, 1.6, 5)
    solves = (skill + chance.logistic(size=skill.shape) > 0).astype(float)
    cost = np.geomspace(0.2, 2, 5) * chance.lognormal(0, 0.6, skill.shape)
    users = lanes.draw_users(solves, cost, each=2, seed=1)
    (solved, dollars), predictions = lanes.play(users, attempts=2)
    strongest = lanes.fixed(users, lanes.strongest)
    assert solved.mean() > strongest[0].mean() + 0.02
    assert dollars.mean() < 0.75 * strongest[1].mean()
    assert predictions[:, 2].mean() == pytest.approx(predictions[:, 3].mean(), abs=0.1)
