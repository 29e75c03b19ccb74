"""What an ended attempt teaches, on a real database and journal."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from dsh_sidecar.learning import transfer
from dsh_sidecar.learning.attempts import EndedAttempt, Hire
from dsh_sidecar.learning.lanes import LaneLearning
from dsh_sidecar.learning.learners import open_learning
from dsh_sidecar.protocol.routing import ImportLearning
from dsh_sidecar.protocol.sage import Agent, TaskOutcome
from dsh_sidecar.sage.evidence import Evidence
from dsh_sidecar.sage.lane_history import KEPT_TRIALS
from dsh_sidecar.sage.lane_order import Candidate
from dsh_sidecar.sage.learner import Learner
from dsh_sidecar.store.database import open_database

pytestmark = pytest.mark.anyio

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1" / "state"
NOTHING = (0, None, None, None)


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Opened(LaneLearning):
    def __init__(self, learning):
        super().__init__(learning)
        self.learning = learning

    async def taught(self, *attempts):
        async with self.learning.database.transaction() as tx:
            for each in attempts:
                await self.teach(tx, each)

    async def overturned(self, attempt):
        async with self.learning.database.transaction() as tx:
            await self.overturn(tx, attempt)

    async def stats(self, learner="default"):
        agents = await self.learning.ask(learner, lambda known: known.learner.statistics())
        return {each.agent_id: each for each in agents}

    def view(self, names=("codex", "claude")):
        return self.rank([Candidate(name) for name in names], [], 2), [self.figures(name) for name in names]


@contextlib.asynccontextmanager
async def opened(folder, name="sidecar.db"):
    async with open_database(folder / name) as database:
        yield Opened(await open_learning(database))


@pytest.fixture
async def lanes(tmp_path):
    async with opened(tmp_path) as lanes:
        yield lanes


def ended(classification="succeeded", lane="codex", run_id="run", **details):
    return EndedAttempt(run_id, 1, lane, classification, **{"cost_usd": 1.0, "active_ms": 1000} | details)


def mixed(count):
    endings = ("succeeded", "succeeded", "verification_failed", "unverified", "succeeded")
    return [
        ended(endings[n % 5], ("codex", "claude")[n % 2], f"r{n}", cost_usd=1 + n % 3) for n in range(count)
    ]


@pytest.mark.parametrize(
    ("attempt", "figures", "verdicts"),
    [
        (ended("succeeded"), (1, 1.0, 1.0, 1000), 1),
        (ended("contract_open"), (1, 1.0, 1.0, 1000), 1),
        (ended("succeeded", cost_usd=None), (1, 1.0, None, 1000), 1),
        (ended("verification_failed"), (1, 0.0, None, 1000), 1),
        (ended("planning_failed"), (1, 0.0, None, None), 1),
        (ended("untested"), (1, None, None, 1000), 0),
        (ended("unverified"), (1, None, None, 1000), 0),
        (ended("limit_reached", cap="cost"), (1, None, None, 1000), 0),
        (ended("no_result", cause="lane"), (1, None, None, None), 0),
        (ended("verification_failed", cause="elsewhere"), NOTHING, 0),
        (ended("not_started"), NOTHING, 0),
        (ended("setup_failed"), NOTHING, 0),
        (ended("cancelled"), NOTHING, 0),
        (ended("interrupted"), NOTHING, 0),
    ],
    ids=lambda value: f"{value.classification}, {value.cause}" if isinstance(value, EndedAttempt) else "",
)
async def test_only_a_verdict_on_the_work_teaches_skill(lanes, attempt, figures, verdicts):
    await lanes.taught(attempt)
    assert lanes.figures("codex") == figures
    assert sum(each.outcomes for each in (await lanes.stats()).values()) == verdicts


async def test_the_lanes_outlast_a_restart_a_checkpoint_and_a_lost_database(tmp_path):
    async with opened(tmp_path) as lanes:
        await lanes.taught(*mixed(40))
        await lanes.stats()
        assert await lanes.learning.database.rows("SELECT count(*) FROM sage_outcomes") == [(0,)]
        await lanes.taught(*mixed(7))
        before = lanes.view()
    assert [each.attempts for each in before[1]] == [24, 23]
    for name in ("sidecar.db", "rebuilt.db"):
        async with opened(tmp_path, name) as lanes:
            assert lanes.view() == before


async def test_the_lanes_are_exported_reset_and_imported(lanes):
    await lanes.taught(*mixed(12))
    before, export = lanes.view(), await transfer.export(lanes.learning, "default")
    await transfer.reset(lanes.learning, "default")
    assert lanes.figures("codex") == NOTHING
    await transfer.import_learning(lanes.learning, ImportLearning(export=export))
    assert lanes.view() == before


async def test_an_attempt_whose_transaction_is_tried_again_counts_once(lanes):
    with contextlib.suppress(OSError):
        async with lanes.learning.database.transaction() as tx:
            await lanes.teach(tx, ended())
            raise OSError
    await lanes.taught(ended())
    assert lanes.figures("codex").attempts == 1


@pytest.mark.parametrize("since", [3, KEPT_TRIALS + 20])
async def test_a_wrong_pass_becomes_the_failure_that_it_was(tmp_path, since):
    later, results = [ended(("succeeded", "failed")[n % 2], run_id=f"r{n}") for n in range(since)], []
    for first in ("succeeded", "failed"):
        (tmp_path / first).mkdir()
        async with opened(tmp_path / first) as lanes:
            await lanes.taught(ended(first), *later)
            await lanes.stats()
        async with opened(tmp_path / first) as lanes:
            await lanes.overturned(ended(first))
            [skill] = (await lanes.stats())["codex"].skills
            results.append((lanes.view(), skill.outcomes, skill.learned))
    assert results[0][:2] == results[1][:2]
    assert results[0][2] == pytest.approx(results[1][2], abs=0.004)


async def test_wrong_work_that_had_no_verdict_or_predates_a_reset_is_a_failure(lanes):
    await lanes.taught(ended("untested"))
    await lanes.overturned(ended("untested"))
    assert lanes.figures("codex")[:2] == (1, 0.0)
    assert (await lanes.stats())["codex"].outcomes == 1
    await transfer.reset(lanes.learning, "default")
    await lanes.taught(ended(run_id="later"))
    await lanes.overturned(ended(run_id="earlier"))
    assert lanes.figures("codex")[:2] == (2, 0.5)


async def test_routing_does_not_blame_a_fallback_lane_either(lanes):
    """A lane that solves 71% of all goals solves about a third of those that another has failed."""
    endings = ("succeeded", "failed", "failed") * 30
    await lanes.taught(*(ended(each, failed_before=["claude"]) for each in endings))
    assert (await lanes.stats())["codex"].skills[0].learned == pytest.approx(0.71, abs=0.06)


async def test_a_hire_is_stored_without_its_credential_and_its_card_outlasts_a_run_without_one(lanes):
    card = Agent("codex", {"code": 0.6}, 7, 5000, subagent_provider="baro", env={"KEY": "sk-5544332211"})
    stored = msgspec.json.encode(ended(hire=Hire.of(card)))
    assert b"sk-5544332211" not in stored
    await lanes.taught(msgspec.json.decode(stored, type=EndedAttempt), ended())
    codex = (await lanes.stats())["codex"]
    assert (codex.quoted_cost, codex.skills[0].declared, codex.outcomes) == (7, 0.6, 2)


async def test_a_step_teaches_the_learner_that_hired_it(lanes):
    await lanes.taught(ended(hire=Hire(Hire.of(Agent("codex", {"test": 0.6}, 1, 1)).plan, "team")))
    assert lanes.figures("codex") == NOTHING
    assert [each.skill for each in (await lanes.stats("team"))["codex"].skills] == ["test"]


@pytest.mark.parametrize("name", ["sidecar.db", "rebuilt.db"])
async def test_what_the_first_release_learned_of_a_lane_counts(tmp_path, name):
    shutil.copytree(RELEASED, tmp_path / "state")
    async with opened(tmp_path / "state", name) as lanes:
        assert lanes.figures("baro").attempts == (await lanes.stats())["baro"].outcomes > 0
        assert "baro has solved" in lanes.view(["baro"])[0][0].reason


async def test_a_learner_that_was_saved_without_lanes_still_orders_them(lanes):
    learner = Learner()
    for name, passes, cost in (("codex", 4, 3.0), ("claude", 16, 0.5)):
        plan = Hire.of(Agent(name, {"code": 0.9}, 2, 9000)).plan
        for number in range(20):
            outcome = TaskOutcome(number * 7 % 20 < passes, actual_cost=cost, actual_latency_ms=4000)
            learner.learn(Evidence(plan, outcome))
    export = {"format": "dsh-sidecar/sage", "version": 1, "revision": 40, "state": learner.state()}
    request = msgspec.json.decode(msgspec.json.encode({"export": export}), type=ImportLearning)
    await transfer.import_learning(lanes.learning, request)
    assert [each.lane for each in lanes.view()[0]] == ["claude", "codex"]
    assert lanes.figures("claude") == pytest.approx((20, 0.8, 0.5 / 0.8, 4000), rel=0.1)
    assert not (await transfer.import_learning(lanes.learning, request)).changed


def test_teaching_and_ranking_do_not_load_numpy(tmp_path):
    script = """
import anyio, json, pathlib, sys
from dsh_sidecar.learning.lanes import Candidate, EndedAttempt, LaneLearning
from dsh_sidecar.learning.learners import open_learning
from dsh_sidecar.store.database import open_database

async def main():
    async with open_database(pathlib.Path(sys.argv[1])) as database:
        lanes, attempt = LaneLearning(await open_learning(database)), EndedAttempt("r", 1, "a", "succeeded")
        async with database.transaction() as tx:
            await lanes.teach(tx, attempt)
            await lanes.overturn(tx, attempt)
        print(json.dumps([lanes.rank([Candidate("a")])[0].reason, "numpy" in sys.modules]))

anyio.run(main)
"""
    shutil.copytree(RELEASED, tmp_path / "state")
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "state" / "sidecar.db"])
    assert json.loads(printed) == ["a has solved 0 of 1 goal.", False]
