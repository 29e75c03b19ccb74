"""What survives a kill, and what the journal gives back when the database is damaged."""

import contextlib
import random
import threading

import anyio

from dsh_sidecar.lanes.service import load_lanes
from dsh_sidecar.learning import transfer
from dsh_sidecar.learning.lanes import LaneLearning
from dsh_sidecar.learning.learners import open_learning
from dsh_sidecar.orchestration.service import open_routing
from dsh_sidecar.protocol.routing import ReportOutcome, RouteTask
from dsh_sidecar.protocol.sage import Requirement, Task
from dsh_sidecar.runs.service import open_runs
from dsh_sidecar.runs.vault import open_vault
from dsh_sidecar.store import journal as journal_module
from dsh_sidecar.store import routes as routes_table
from dsh_sidecar.store.database import open_database
from tests.support.sage import agent, counts, original_snapshot, route, teach

ALONE = {"agents": [agent("self", {"code": 0.8})]}


def damage(sidecar):
    """Returns a client of a daemon that has found its database ruined."""
    sidecar.kill()
    for path in sidecar.state.glob("sidecar.db*"):
        if "damaged" not in path.name:
            path.write_bytes(b"not a database " * 500)
    client = sidecar.start().connect()
    assert list(sidecar.state.glob("sidecar.db.damaged-*"))
    return client


def test_kills_lose_no_acknowledged_report_and_count_none_twice(sidecar):
    chance, acknowledged, sent = random.Random(4), {}, []
    for _ in range(5):
        client = sidecar.start().connect()
        routes = [route(client, config=ALONE) for _ in range(30)]
        killer = threading.Timer(chance.uniform(0, 0.02), sidecar.kill)
        killer.start()
        with contextlib.suppress(OSError):
            for route_id in routes:
                sent.append(route_id)
                acknowledged[route_id] = client.call("sage.report", routeId=route_id, outcome=True)[
                    "revision"
                ]
        killer.join()
    for client in (sidecar.start().connect, lambda: damage(sidecar)):
        client = client()
        again = {route_id: client.call("sage.report", routeId=route_id, outcome=True) for route_id in sent}
        assert all(again[each] == {"revision": at, "repeated": True} for each, at in acknowledged.items())
        assert sorted(answer["revision"] for answer in again.values()) == list(range(1, len(sent) + 1))
        assert counts(client) == {("self", "code"): len(sent)}


def test_a_damaged_database_gets_its_learning_and_routes_back(sidecar, client):
    teach(client, 3, learner="forgotten")
    client.call("sage.reset", learner="forgotten")
    teach(client, 35, {"success": 0.4, "actualCost": 1})
    client.call("sage.import", snapshot=original_snapshot())
    reported, open_route = teach(client, 2), route(client)
    before = [client.call("sage.export", learner=name) for name in ("default", "forgotten")]
    client = damage(sidecar)
    assert [client.call("sage.export", learner=name) for name in ("default", "forgotten")] == before
    assert client.call("sage.report", routeId=reported, outcome=True) == {"revision": 38, "repeated": True}
    assert client.call("sage.report", routeId=open_route, outcome=True) == {"revision": 39}
    assert client.call("sage.import", snapshot=original_snapshot())["changed"] is False


def test_a_damaged_line_of_the_journal_costs_only_its_own_outcome(sidecar, client):
    teach(client, 3, config=ALONE)
    path = sidecar.state / "sage" / "journal.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    lines[1] = lines[1].replace(b'"steps"', b'"st\xffps"')
    path.write_bytes(b"".join(lines) + b'{"type":"sage/outc')
    teach(client, 1, config=ALONE)
    assert counts(damage(sidecar)) == {("self", "code"): 3}


def test_an_event_that_never_committed_gives_way_to_the_one_that_did(sidecar, client):
    teach(client, 1, config=ALONE)
    with (sidecar.state / "sage" / "journal.jsonl").open("a") as file:
        file.write(
            '{"type":"sage/model-update","data":{"learner":"default","revision":500,"checkpoint":{}}}\n'
        )
    teach(client, 1, config=ALONE)
    before = client.call("sage.export")
    assert damage(sidecar).call("sage.export") == before


def test_baro_runs_are_not_learned_again_after_a_recovery(sidecar, runs):
    runs.wait(runs.start())
    assert counts(sidecar.connect()) == {("baro", "code"): 1}
    assert counts(damage(sidecar)) == {("baro", "code"): 1}


def test_routes_and_the_journal_are_bounded_and_learning_outlasts_both(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_module, "_FULL_BYTES", 40_000)
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(routes_table, "_KEPT_BYTES", 20 * 4096)

    @contextlib.asynccontextmanager
    async def opened(name):
        async with (
            open_database(tmp_path / name) as database,
            open_vault(str(tmp_path)) as vault,
        ):
            learning = await open_learning(database)
            lanes = await load_lanes(database, LaneLearning(learning))
            async with (
                open_runs(database, lanes, vault) as runs,
                open_routing(learning, lanes.pauses, runs) as routing,
            ):
                yield routing

    async def main():
        async with opened("first.db") as routing:
            for number in range(150):
                routed = await routing.route(RouteTask(Task([Requirement("code")])))
                await routing.report(ReportOutcome(routed.route_id, number % 3 > 0))
            assert await routing.learning.database.rows("SELECT count(*) FROM sage_routes") == [(20,)]
            [(unfolded,)] = await routing.learning.database.rows("SELECT count(*) FROM sage_outcomes")
            assert unfolded <= 32
            before = await transfer.export(routing.learning, "default")
        assert sum(path.stat().st_size for path in (tmp_path / "sage").glob("journal*")) < 150_000
        async with opened("second.db") as routing:
            assert await transfer.export(routing.learning, "default") == before
        assert before.revision == 150

    anyio.run(main)
