"""A quick guard on the benchmark's results. The benchmark itself is `python -m tests.bench.sage`."""

import json

import pytest

from tests.bench.sage import tables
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
