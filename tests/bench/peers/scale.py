"""The targets that have no peer: latency, many runs, a large store and a long run."""

import contextlib
import random
import select
import sqlite3
import statistics
import time
from functools import partial

from tests.bench.peers import meters
from tests.bench.peers.workloads import recorded_lines
from tests.support.sage import largest_route
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

CONCURRENT_RUNS = 200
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


def exit_to_answer(ours):
    ours.job.commits_and_stamps_its_exit()
    samples = []
    for _ in range(30):
        run = ours.runs.wait(ours.start()["runId"])
        samples.append((time.time_ns() - int(ours.job.stamp.read_text())) / 1e6)
        assert run["outcome"]["commits"] == 1
    yield "baro's exit to the caller's answer, median ms", statistics.median(samples), 50


def many_runs(ours, recordings):
    ours.sidecar.configure(maxRuns=CONCURRENT_RUNS)
    ours.job.chatters(recorded_lines(recordings, 20_000), per_second=40)
    client, watcher, ids = ours.sidecar.connect(), ours.sidecar.connect(), []
    for number in range(CONCURRENT_RUNS):
        (folder := ours.folder / f"run-{number}").mkdir()
        ids.append(ours.start(cwd=str(folder))["runId"])
    until(lambda: all(run["activity"] for run in ours.live()))
    watcher.call("run.watch")
    watcher.socket.setblocking(False)
    samples, chance, end = [], random.Random(1), time.monotonic() + 20
    while time.monotonic() < end:
        samples.append(meters.wall_ms(partial(client.call, "run.get", runId=chance.choice(ids))))
        with contextlib.suppress(BlockingIOError):
            while watcher.socket.recv(1 << 20):
                pass
        time.sleep(0.005)
    daemon, *keepers = ours.workers()
    what = f"{CONCURRENT_RUNS} runs at 40 lines a second, watched:"
    yield f"{what} a request's p99, ms", meters.percentile(samples, 0.99), 20
    yield f"{what} the daemon, MiB resident", meters.resident_mib(daemon), 80
    yield f"{what} the largest keeper, MiB proportional", max(map(meters.proportional_mib, keepers)), 5
    watcher.close()
    for cancel in [client.send("run.cancel", runId=run_id) for run_id in ids]:
        client.result(cancel)


def during_a_large_route(ours):
    busy, other, waits = ours.sidecar.connect(), ours.sidecar.connect(), []
    routing = busy.send("sage.route", **largest_route())
    while not select.select([busy.socket], [], [], 0.002)[0]:
        waits.append(meters.wall_ms(partial(other.call, "hello")))
    busy.result(routing)
    yield (
        "During a route of 1,000 agents × 1,000 requirements: the slowest request, ms",
        max(waits),
        1000,
    )


def restart_ms(sidecar, is_ready=None):
    sidecar.kill()
    began = time.perf_counter()
    sidecar.spawn()
    while not (sidecar.answers() and (is_ready is None or is_ready())):
        time.sleep(0.002)
    return (time.perf_counter() - began) * 1000


def long_run(ours, recordings):
    memory = {}
    for count in (10_000, 1_000_000):
        restart_ms(ours.sidecar)
        ours.pid = ours.sidecar.pid
        ours.job.prints(recorded_lines(recordings, count), line_by_line=False)
        ours.start()
        until(ours.has_taken_all, 300)
        memory[count] = sum(map(meters.resident_mib, ours.workers()))
        reattaching = restart_ms(ours.sidecar, ours.has_taken_all)
        ours.job.open_gate()
        ours.settle()
    yield (
        "1,000,000 lines: daemon and keeper, × their memory at 10,000",
        memory[1_000_000] / memory[10_000],
        1.1,
    )
    yield "1,000,000 lines: `kill -9` to re-attached, start-up included, ms", reattaching, 1000


def large_store(ours):
    ours.job.commits_and_stamps_its_exit()
    with Sidecar() as small, Sidecar() as large:
        for sidecar, count in ((small, 10), (large, STORED)):
            _fill(sidecar.start(), ours, count)
        stores = {"small": small, "large": large}
        measures = {
            "start-up": restart_ms,
            "`status`": lambda sidecar: meters.wall_ms(partial(sidecar.cli, "status")),
            "a route": _route_ms,
            "the first route after a start": lambda sidecar: restart_ms(sidecar) and _route_ms(sidecar),
        }
        for name, measure in measures.items():
            times = meters.interleaved({size: partial(measure, store) for size, store in stores.items()}, 15)
            yield (
                f"{STORED:,} finished runs and learned outcomes: {name}, × with 10 of each",
                times["large"] / times["small"],
                1.5,
            )


def _route_ms(sidecar):
    return meters.wall_ms(partial(sidecar.connect().call, "sage.route", config=CATALOG, task=TASK))


def _fill(sidecar, ours, count):
    """Outcomes are really routed and reported. The finished runs are copies of one real run's row."""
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
    run_id = client.call("run.start", goal="Go", cwd=str(ours.runs.repo), command=str(ours.job.path))["runId"]
    client.call("run.wait", runId=run_id)
    sidecar.stop()
    with contextlib.closing(sqlite3.connect(sidecar.state / "sidecar.db")) as database, database:
        database.executemany(
            "INSERT INTO runs (run_id, state, cwd, created_at, finished_at, bytes, request, view)"
            " SELECT ?1, state, cwd, created_at, finished_at, bytes, request, replace(view, run_id, ?1)"
            " FROM runs WHERE seq = 1",
            [(f"{chance.getrandbits(48):012x}",) for _ in range(count - 1)],
        )


def report(title, *results):
    rows = [
        [measure, value, f"≤ {limit:,}", value <= limit]
        for result in results
        for measure, value, limit in result
    ]
    meters.print_table(title, ["Measure", "Result", "Target", ""], rows)
