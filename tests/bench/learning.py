"""Does a long history slow the daemon down, and does a large route hold up other clients?

Run: python -m tests.bench.learning [OUTCOMES]
"""

import random
import select
import statistics
import sys
import time

import anyio
import msgspec

from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.sage import TaskOutcome, default_agents
from dsh_sidecar.routing.learning import Learning
from dsh_sidecar.sage.evidence import Evidence, solo_plan
from dsh_sidecar.store import routes
from dsh_sidecar.store.database import open_database
from dsh_sidecar.store.journal import Journal
from dsh_sidecar.store.learning import Entry
from tests.routing.support import largest_route, route, step, task, teach
from tests.support.sidecar import RawClient, Sidecar

BATCH = 1000
ROUNDS = 9
TASK = task(step("api"), step("tests", "test", ["api"]), step("notes", "writing", ["api"]))


async def fill(state, outcomes):
    """Writes what reports write, but a thousand to a transaction."""
    chance = random.Random(1)
    async with open_database(state / "sidecar.db") as database:
        learning = Learning(database, Journal(state / "sage"))
        for first in range(0, outcomes, BATCH):
            async with learning.transaction() as tx:
                for number in range(first, first + BATCH):
                    agent = chance.choice(default_agents())
                    plan = solo_plan(agent, chance.choice(list(agent.skills)))
                    outcome = TaskOutcome(
                        chance.random() < 0.8, actual_cost=agent.cost * chance.uniform(0.5, 2)
                    )
                    entry = Entry([Evidence(plan, outcome)])
                    revision, events = await learning.record(
                        tx, DEFAULT_LEARNER, f"r{number}", outcome, entry
                    )
                    row = routes.RouteRow(f"r{number}", DEFAULT_LEARNER, msgspec.json.encode(plan), revision)
                    await routes.save(tx, row)
                    learning.journal.append(events)


def timed(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def start(sidecar):
    sidecar.spawn()
    while True:
        try:
            with RawClient(sidecar.socket) as client:
                return client.call("hello")
        except OSError:
            time.sleep(0.002)


def measure(sidecar):
    sidecar.stop()
    start_up = timed(lambda: start(sidecar))
    client = sidecar.connect()
    first, *later = [timed(lambda: route(client, task=TASK)) for _ in range(100)]
    return start_up, first, statistics.median(later)


def waits_during_a_large_route(sidecar):
    busy, other, waits = sidecar.connect(), sidecar.connect(), []
    busy.send("sage.route", **largest_route())
    began = time.perf_counter()
    while not select.select([busy.socket], [], [], 0.002)[0]:
        waits.append(timed(lambda: other.call("run.list")))
    return (time.perf_counter() - began) * 1000, waits


def main(outcomes):
    with Sidecar() as empty, Sidecar() as full:
        full.start().stop()
        anyio.run(fill, full.state, outcomes)
        client = full.start().connect()
        client.socket.settimeout(None)
        folding = timed(lambda: client.call("sage.stats"))
        print(f"Folding {outcomes:,} outcomes that no route had needed yet, once: {folding / 1000:.1f} s")
        # The worst moment: one outcome short of the next checkpoint.
        teach(client, 31)
        samples = [(measure(empty), measure(full)) for _ in range(ROUNDS)]
        for column, name in enumerate(["start-up", "first route", "later routes"]):
            without, with_history = (
                statistics.median(each[side][column] for each in samples) for side in (0, 1)
            )
            print(
                f"{name:<13} empty {without:7.1f} ms  full {with_history:7.1f} ms  {with_history / without:.2f}x"
            )
        total, waits = waits_during_a_large_route(empty)
        print(
            f"During a route of 1,000 agents x 1,000 requirements ({total:.0f} ms), another client's "
            f"run.list took {statistics.median(waits):.1f} ms (median), {max(waits):.1f} ms at worst"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
