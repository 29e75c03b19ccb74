"""A home that the first release has worked in, taken over by today's daemon with work still under way."""

import contextlib
import sqlite3
from types import SimpleNamespace

import pytest

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.support.release import install_release
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sage import Shim, agent, catalog, lane, route, step, task, teach
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

TEAM = catalog(agent("writer", {"docs": 0.9}, tokenPrices={"input": 1, "output": 1}), lane("one"))
SCENARIOS = {
    "<fails>": Scenario(ending="verification_failed"),
    "<live>": Scenario(hold=["S3"]),
    "<stopped>": Scenario(hold=["S1"]),
}


def finish_runs(runs):
    ended = [runs.wait(runs.start(goal))["runId"] for goal in ("Add the helpers", "<fails> Add more")]
    stopped = runs.start("<stopped> Add still more")
    runs.until(stopped, lambda run: run["phase"] == "executing")
    return [*ended, runs.call("run.cancel", runId=stopped)["runId"]]


def learn(sidecar):
    client = sidecar.connect()
    with Shim(
        sidecar, task=task(step("text", "docs")), config=TEAM, learner="scored", requestId="scored"
    ) as shim:
        shim.complete(shim.child())
        scored = shim.ended()["routeId"]
    return SimpleNamespace(
        scored=scored,
        reported=teach(client, 3, learner="taught"),
        unreported=route(client, learner="taught"),
        not_run=route(client, task=task(step("text", "docs")), config=TEAM, learner="later"),
    )


def pause_orchestration(sidecar, **settings):
    """Two of its four steps are done, and the third has spent something, when its dsh goes."""
    steps = [step("a", "docs"), step("b", after=["a"]), step("c", "docs", ["b"]), step("d", after=["c"])]
    with Shim(sidecar, task=task(*steps), config=TEAM, learner="paused", withEvents=True, **settings) as shim:
        shim.complete(shim.child(), "the first result")
        child = shim.child()
        shim.call("sage.usage", childKey=child["childKey"], usage={"inputTokens": 2_000_000})
    client = sidecar.connect()
    until(lambda: client.call("sage.get", routeId=child["routeId"])["state"] == "paused")
    return child["routeId"]


def leave_orchestration_running(sidecar, baro, **settings):
    steps = [step("first", description="<live> Begin"), step("second", after=["first"])]
    client = sidecar.connect()
    client.send(
        "sage.orchestrate", task=task(*steps), config=TEAM, learner="going", requestId="going", **settings
    )
    until(lambda: any("Begin" in record.goal for record in baro.reached("S3")))
    return client.call("sage.get", requestId="going")["routeId"]


def ask_everything(runs, left):
    return {
        "runs": [runs.get(run_id) for run_id in left.finished],
        "streams": [runs.stream(run_id) for run_id in left.finished],
        "orchestrations": [runs.call("sage.get", routeId=each) for each in (left.routes.scored, left.paused)],
        "stats": [
            runs.call("sage.stats", learner=name) for name in ("default", "taught", "scored", "paused")
        ],
    }


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """`before` and `after` are the two daemons' answers to the same questions."""
    folder = tmp_path_factory.mktemp("upgrade")
    release = install_release(folder)
    with Sidecar() as sidecar, SimulatedBaro(folder / "bin", Scenario(), when=SCENARIOS) as baro:

        def settings_in(name):
            repo = make_repository(folder / name)
            return {"cwd": str(repo), "command": baro.command, "env": {"HOME": str(sidecar.home)}}

        sidecar.spawn(release)
        until(sidecar.answers)
        runs = Runs(sidecar, make_repository(folder / "repo"), baro)
        left = SimpleNamespace(runs=runs, finished=finish_runs(runs), routes=learn(sidecar), folder=folder)
        left.paused = pause_orchestration(sidecar, **settings_in("paused"))
        left.going = leave_orchestration_running(sidecar, baro, **(going := settings_in("going")))
        left.going_settings, left.export = going, runs.call("sage.export", learner="taught")
        runs.repo = make_repository(folder / "busy")
        left.live = runs.start("<live> Add the rest", {"API_KEY": "sk-0192837465"})
        left.queued = runs.start("<fails> Add the last", {"API_KEY": "sk-5647382910"})
        runs.until(left.live, lambda run: run["progress"]["completed"] == 2)
        left.before = ask_everything(runs, left)
        sidecar.stop()
        with contextlib.closing(sqlite3.connect(sidecar.state / "sidecar.db")) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (3,)
        assert "attempts" not in left.before["runs"][0], "The daemon that ran was not the release's."

        sidecar.start()
        until(lambda: runs.call("sage.get", routeId=left.paused)["state"] == "paused")
        left.after = ask_everything(runs, left)
        left.states = [runs.get(run_id)["state"] for run_id in (left.live, left.queued)]
        baro.release("S3")
        yield left
        assert not [*sidecar.state.glob("*damaged*")]
        assert "Traceback" not in sidecar.log()
