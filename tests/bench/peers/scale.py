"""The targets that have no peer: many runs, a large route and a long run."""

import contextlib
import random
import select
import time
from functools import partial

from tests.bench.peers import meters
from tests.bench.peers.workloads import recorded_lines
from tests.support.sage import largest_route
from tests.support.waiting import until

CONCURRENT_RUNS = 200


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
    busy, other = ours.sidecar.connect(), ours.sidecar.connect()
    routing = busy.send("sage.route", **largest_route())
    slowest = meters.slowest_wait_ms(other, lambda: select.select([busy.socket], [], [], 0)[0])
    busy.result(routing)
    yield (
        "During a route of 1,000 agents × 1,000 requirements: the slowest request, ms",
        slowest,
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
