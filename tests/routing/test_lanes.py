"""Every baro run teaches, and a plain delegation goes to the lane that has earned it."""

import contextlib
import random
from pathlib import Path

import anyio
import msgspec
import pytest

from dsh_sidecar.orchestration.service import open_routing
from dsh_sidecar.protocol.routing import GetStats
from dsh_sidecar.protocol.runs import StartRun
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.runs.supervisor import open_supervisor
from dsh_sidecar.settings.files import Config
from dsh_sidecar.store.database import open_database
from dsh_sidecar.testing.baro import Scenario
from tests.support.runs import Runs
from tests.support.sage import agent, catalog, counts, lane, learned, route, step, task, teach
from tests.support.waiting import until

LANES = [lane(name, args=["--llm", name], cost=0.04, latencyMs=300) for name in ("codex", "claude")]


@pytest.fixture
def delegating(sidecar, repo, baro, monkeypatch):
    """Opens routing in this process, since only the plugin delegates. Yields it and a call that waits."""
    for name, value in sidecar.env.items():
        monkeypatch.setenv(name, value)
    sidecar.state.mkdir(parents=True)

    @contextlib.asynccontextmanager
    async def opened():
        async with (
            open_database(sidecar.state / "sidecar.db") as database,
            open_supervisor(database, Config()) as supervisor,
            open_routing(database, supervisor) as routing,
        ):
            await supervisor.reattach()

            async def delegate(lanes=LANES, **params):
                start = msgspec.convert(Runs(sidecar, repo, baro).params(**params), StartRun)
                run = await routing.delegate(start, msgspec.convert(catalog(*lanes), SageConfig), sidecar.env)
                return await supervisor.wait(run.run_id)

            yield routing, delegate

    return opened


def test_runs_teach_without_loading_numpy_and_retention_forgets_nothing(sidecar, runs, baro):
    baro.script(Scenario(), when={"break": Scenario(ending="verification_failed")})
    for goal in ("work", "break it", "break it again"):
        runs.wait(runs.start(goal))
    runs.call("sage.list")
    assert "numpy" not in Path(f"/proc/{sidecar.pid}/maps").read_text()
    assert runs.call("run.clean", olderThanDays=0)["runsRemoved"] == 3
    sidecar.kill()
    [stats] = sidecar.start().connect().call("sage.stats")["agents"]
    [skill] = stats["skills"]
    assert (stats["agentId"], skill["outcomes"], stats["timedOutcomes"]) == ("baro", 3, 3)
    assert skill["learned"] < skill["declared"]
    assert stats["cost"] < stats["quotedCost"]
    assert stats["latencyMs"] < stats["quotedLatencyMs"]


def test_a_run_that_ends_while_the_daemon_is_down_teaches_once(sidecar, runs, baro):
    baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    until(lambda: baro.reached("S3"))
    sidecar.kill()
    baro.release("S3")
    until(lambda: not baro.survivors())
    sidecar.start()
    runs.wait(run_id)
    sidecar.kill()
    assert counts(sidecar.start().connect()) == {("baro", "code"): 1}


def test_a_routed_step_that_the_caller_gave_to_baro_counts_once(runs):
    """A run from before the route did none of its work."""
    client, work = runs.sidecar.connect(), task(step("api"), step("notes", "writing", ["api"]))
    config = catalog(lane("baro"), agent("writer", {"writing": 0.9}))
    route_id = route(client, task=work, config=config)
    runs.wait(runs.start())
    client.call("sage.report", routeId=route_id, outcome=True)
    assert counts(client) == {("baro", "code"): 1, ("writer", "writing"): 1}
    teach(client, task=work, config=config)
    assert counts(client) == {("baro", "code"): 2, ("writer", "writing"): 2}


def test_a_run_that_was_never_judged_says_nothing_about_skill(sidecar, runs, baro):
    baro.script(Scenario(hold=["planning"]))
    run_id = runs.start()
    until(lambda: baro.reached("planning"))
    runs.call("run.cancel", runId=run_id)
    assert runs.outcome(runs.start(timeoutMs=50))["classification"] == "limit_reached"
    assert runs.call("sage.stats")["revision"] == 0
    baro.script(Scenario(ending="unverified"))
    runs.wait(runs.start())
    [stats] = runs.call("sage.stats")["agents"]
    assert stats["latencyMs"] < stats["quotedLatencyMs"]
    assert stats["skills"][0]["learned"] == pytest.approx(stats["skills"][0]["declared"], abs=0.01)


def test_the_expected_duration_comes_from_completed_runs(sidecar, runs):
    first = runs.wait(runs.start())
    assert first["expectedMs"] is None
    sidecar.kill()
    sidecar.start()
    assert runs.wait(runs.start())["expectedMs"] == first["outcome"]["activeMs"]


def test_delegations_move_to_the_lane_that_passes_verification(delegating, baro):
    """The bad lane is declared first, and starts well."""
    chance, one_story = random.Random(1), {"stories": Scenario().stories[:1]}

    async def main():
        async with delegating() as (_, delegate):
            chosen = []
            for number in range(40):
                ending = "verification_failed" if number and chance.random() < 0.8 else "succeeded"
                baro.script(Scenario(**one_story), when={"--llm codex": Scenario(ending=ending, **one_story)})
                chosen.append((await delegate()).origin.lane)
            return chosen

    chosen = anyio.run(main)
    assert "codex" in chosen[:10]
    assert chosen[10:].count("claude") >= 27
    assert [record.argv[record.argv.index("--llm") + 1] for record in baro.runs()] == chosen


@pytest.mark.parametrize(("ending", "cause"), [("rate_limited", "rate_limit"), ("not_logged_in", "login")])
def test_a_lane_that_its_provider_refuses_is_avoided_and_not_blamed(delegating, baro, ending, cause):
    async def main():
        baro.script(Scenario(), when={"--llm codex": Scenario(ending=ending)})
        async with delegating() as (_, delegate):
            await delegate(LANES[:1])
        async with delegating() as (routing, delegate):
            stats = await routing.stats(GetStats())
            assert (stats.revision, [(rest.agent_id, rest.cause) for rest in stats.resting]) == (
                0,
                [("codex", cause)],
            )
            favoured = [LANES[0], LANES[1] | {"skills": {"code": 0.3}}]
            assert (await delegate(favoured)).origin.lane == "claude"
            baro.script(Scenario())
            assert (await delegate(LANES[:1])).origin.lane == "codex"
            assert (await routing.stats(GetStats())).resting == []

    anyio.run(main)


def test_a_lane_adds_its_args_and_env_and_is_measured_against_its_own_card(delegating, sidecar, baro):
    priced = lane("own", {"rust": 0.6}, args=["--llm", "codex"], env={"LANE_KEY": "sk-5544332211"}, cost=7)

    async def main():
        async with delegating() as (_, delegate):
            first = await delegate([priced], args=["--quick"], requestId="once")
            assert (await delegate([priced], args=["--quick"], requestId="once")).run_id == first.run_id

    anyio.run(main)
    [record] = baro.runs()
    assert "--quick --llm codex" in " ".join(record.argv)
    assert record.env["LANE_KEY"] == "sk-5544332211"
    client = sidecar.start().connect()
    assert learned(client)["own", "rust"]["declared"] == 0.6
    assert client.call("sage.stats")["agents"][0]["quotedCost"] == 7
