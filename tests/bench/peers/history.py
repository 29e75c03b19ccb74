"""A long history: what it costs to search, to add up, to start with, and to take over from the release."""

import contextlib
import itertools
import os
import random
import sqlite3
from functools import partial

from tests.bench.peers import meters
from tests.bench.peers.scale import restart_ms
from tests.bench.peers.supervisors import Ours
from tests.support.release import RELEASE, install_release

STORED = 100_000
TASK = {"taskId": "t", "requirements": [{"name": "code"}, {"name": "test", "dependsOn": ["code"]}]}
CATALOG = {
    "incumbentId": "a0",
    "agents": [
        {
            "agentId": f"a{n}",
            "provider": "p",
            "skills": {"code": 0.5 + n / 10, "test": 0.9 - n / 10},
            "cost": 1,
            "latencyMs": 1000,
        }
        for n in range(4)
    ],
}
# Of the 2,000 words that goals are made of, the first is in most goals, and the last in about one in 400.
WORDS = [f"w{number:04}x" for number in range(2000)]
DAY_MS = 86_400_000


def taking_over(job):
    job.commits_and_stamps_its_exit()
    with Ours(job, "release", install_release(job.folder)) as old:
        _copy_a_run(old, STORED)
        yield f"The first start on runs that {RELEASE} stored, s", restart_ms(old.sidecar) / 1000, None
        assert old.runs.call("usage.get")["total"]["runs"] == STORED
        yield "The next start, ms", restart_ms(old.sidecar), None


def large_store(job, rounds):
    job.commits_and_stamps_its_exit()
    with Ours(job, "small") as small, Ours(job, "large") as large:
        for ours, count in ((small, 10), (large, STORED)):
            _learn(ours.sidecar, count)
            _copy_a_run(ours, count)
            ours.sidecar.start()
        yield from _queries(large, rounds)
        measures = {
            "Start-up": lambda ours: restart_ms(ours.sidecar),
            "A bare `status`": lambda ours: meters.wall_ms(partial(ours.cli, "status")),
            "A route": _route_ms,
            "The first route after a start": lambda ours: restart_ms(ours.sidecar) and _route_ms(ours),
        }
        for name, measure in measures.items():
            times = meters.interleaved({ours.name: partial(measure, ours) for ours in (small, large)}, 15)
            yield f"{name}, × its time with 10 runs and outcomes", times["large"] / times["small"], 1.5


def _queries(ours, rounds):
    client = ours.sidecar.connect()
    assert client.call("usage.get")["total"]["runs"] == STORED
    for by in ("repo", "lane", "day"):
        yield (
            f"`usage --by {by}`, at the socket, ms",
            meters.timed(partial(client.call, "usage.get", by=by), rounds),
            100,
        )

    def grep(text):
        """The requests that the command makes."""
        for query in ({"state": "live"}, {"state": "finished", "failed": True}, {"state": "finished"}):
            found = client.call("run.list", text=text, limit=1000, brief=True, **query)["runs"]
        return found

    for text in ("absent", WORDS[-1], WORDS[0]):
        what = f"`status --grep` that lists {len(grep(text)):,} runs"
        yield f"{what}, at the socket, ms", meters.timed(partial(grep, text), rounds), 100
        yield (
            "The same as a command, ms",
            meters.timed(partial(ours.cli, "status", "--grep", text), rounds),
            None,
        )
    yield "`usage` as a command, ms", meters.timed(partial(ours.cli, "usage"), rounds), None
    yield "`lanes`, at the socket, ms", meters.timed(partial(client.call, "lane.list"), rounds), None


def _route_ms(ours):
    return meters.wall_ms(partial(ours.sidecar.connect().call, "sage.route", config=CATALOG, task=TASK))


def _learn(sidecar, count):
    client, chance = sidecar.connect(), random.Random(2)
    for done in range(0, count, 50):
        routes = [client.send("sage.route", config=CATALOG, task=TASK) for _ in range(min(50, count - done))]
        reports = [
            client.send(
                "sage.report",
                routeId=client.result(route)["routeId"],
                outcome={"success": chance.random() < 0.7},
            )
            for route in routes
        ]
        for report in reports:
            client.result(report)


def _copy_a_run(ours, count):
    """Copies of one real run, each with its own id, goal and day, in 20 repositories. The daemon is stopped."""
    run = ours.runs.wait(ours.start(goal="<the goal>", label="<the label>")["runId"])
    ours.sidecar.stop()
    chance, ended = random.Random(3), run["finishedAt"]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))

    def copy(number, *records):
        goal = " ".join(chance.choices(WORDS, cum_weights=weights, k=chance.randint(5, 75)))
        own = {
            run["runId"]: f"{chance.getrandbits(48):012x}",
            run["cwd"]: f"{run['cwd']}-{number % 20}",
            str(ended): str(ended - (count - number) * 80 * DAY_MS // count),
            "<the goal>": goal,
            "<the label>": goal[:80],
        }
        for old, new in own.items():
            records = [record.replace(old.encode(), new.encode()) for record in records]
        return *list(own.values())[:3], *records

    with contextlib.closing(sqlite3.connect(ours.sidecar.state / "sidecar.db")) as database, database:
        [records] = database.execute("SELECT request, view FROM runs")
        database.executemany(
            "INSERT INTO runs (run_id, state, cwd, created_at, finished_at, bytes, request, view)"
            " VALUES (?1, 'finished', ?2, ?3, ?3, 20000, ?4, ?5)",
            (copy(number, *records) for number in range(1, count)),
        )
    os.sync()
