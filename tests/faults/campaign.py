"""Kills the daemon at seeded random moments under several busy clients, then audits everything.

    python -m tests.faults.campaign --kills 1000 --seed 1

The seed fixes what the clients do and the pauses before the kills. Where a kill lands is up to the
scheduler, so every run of a seed explores new interleavings.
"""

import argparse
import collections
import contextlib
import json
import random
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

import psutil

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import RpcError, Sidecar
from tests.support.waiting import until

CLIENTS = 4
KILLS_PER_ROUND = 25
SECRET = "sk-campaign-7c21d8e3b6054a1f"
KINDS = {
    "succeeded": Scenario(pace=0.02, burst=40),
    "verification_failed": Scenario(ending="verification_failed", burst=40),
    "no_result": Scenario(ending="no_result", burst=40),
    "answered": Scenario(question="Which one?", burst=40),
    "cancelled": Scenario(hold=["S2"], stubborn=True),
}
RUN_FILES = {"request.json", "notes.json", "status.json", "stream.jsonl", "stderr.log", "result.json"}
TASK = {"taskId": "t", "requirements": [{"name": "code"}]}
CATALOG = {
    "incumbentId": "a",
    "agents": [{"agentId": "a", "provider": "p", "skills": {"code": 0.8}, "cost": 1, "latencyMs": 1000}],
}


class Client(threading.Thread):
    """Repeats each call until it is acknowledged, as the shim and the CLI do."""

    def __init__(self, runs, seed, repos, should_stop):
        super().__init__(name=seed, daemon=True)
        self.runs, self.random, self.repos, self.should_stop = runs, random.Random(seed), repos, should_stop
        self.started, self.told, self.reports, self.failure = {}, {}, 0, None

    def call(self, method, **params):
        deadline = time.monotonic() + 200
        while True:
            try:
                return self.runs.call(method, **params)
            except (ConnectionError, FileNotFoundError):
                assert time.monotonic() < deadline
                time.sleep(0.01)

    def run(self):
        try:
            while not self.should_stop.is_set():
                self.report() if self.random.random() < 0.3 else self.delegate()
        except BaseException as failure:
            self.failure = failure

    def report(self):
        route = self.call("sage.route", config=CATALOG, task=TASK, learner="campaign")
        self.call("sage.report", routeId=route["routeId"], outcome={"success": self.random.random() < 0.5})
        self.reports += 1

    def delegate(self):
        kind = self.random.choice(list(KINDS))
        goal = f"<{kind}> {self.name}-{len(self.started)}"
        params = self.runs.params(goal, {"API_KEY": SECRET}, requestId=goal, disposeGraceMs=200)
        run_id = self.call("run.start", **params | {"cwd": str(self.random.choice(self.repos))})["runId"]
        self.started[run_id] = (kind, goal)
        if kind == "answered":
            until(lambda: self.call("run.get", runId=run_id)["question"], 200)
            try:
                self.call("run.answer", runId=run_id, text="The first")
            except RpcError as error:
                if error.code not in (
                    "NO_QUESTION",
                    "RUN_FINISHED",
                ):  # A repeat of an answer that got through.
                    raise
        time.sleep(self.random.uniform(0, 0.4))
        self.told[run_id] = self.call("run.cancel" if kind == "cancelled" else "run.wait", runId=run_id)


def pause_before_kill(sidecar, chance, *, is_early):
    """Most kills follow a database write closely, since that is where a step is half done."""
    if is_early or chance.random() < 0.3:
        time.sleep(chance.uniform(0, 0.02 if is_early else 0.6))
        return
    log = sidecar.state / "sidecar.db-wal"
    writes, last, deadline = chance.randint(2, 8), None, time.monotonic() + 2
    while writes and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            written = log.stat().st_mtime_ns
            writes, last = writes - (written != last), written
        time.sleep(0.0005)
    time.sleep(chance.uniform(0, 0.004))


def play_round(seed, kills):
    """Begins with no database, so that the first kills land in its creation and migration."""
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch, Sidecar() as sidecar:
        scripts = {f"<{kind}>": scenario for kind, scenario in KINDS.items()}
        with SimulatedBaro(Path(scratch, "bin"), Scenario(), when=scripts) as baro:
            repos = [make_repository(Path(scratch, name)) for name in "abc"]
            runs, should_stop = Runs(sidecar, repos[0], baro), threading.Event()
            sidecar.configure(maxRuns=2)
            clients = [Client(runs, f"{seed}.{number}", repos, should_stop) for number in range(CLIENTS)]
            for client in clients:
                client.start()
            for kill in range(kills):
                sidecar.socket.unlink(missing_ok=True)
                daemon = sidecar.spawn()
                while not sidecar.socket.exists():  # It listens just before it opens the database.
                    assert daemon.poll() is None, sidecar.log()
                    time.sleep(0.001)
                pause_before_kill(sidecar, chance, is_early=kill < 3)
                assert daemon.poll() is None, sidecar.log()
                daemon.kill()
                daemon.wait()
            sidecar.start()
            should_stop.set()
            for client in clients:
                client.join()
                if client.failure:
                    raise client.failure
            return audit(runs, clients) + collections.Counter(kills=kills)


def audit(runs, clients):
    started = {run_id: what for client in clients for run_id, what in client.started.items()}
    told = {run_id: run for client in clients for run_id, run in client.told.items()}
    reports = sum(client.reports for client in clients)
    starts = collections.Counter(record.goal for record in runs.baro.runs())
    assert {run["runId"] for run in runs.call("run.list", limit=1000)["runs"]} == set(started)
    assert set(starts) <= {goal for _, goal in started.values()}
    for run_id, (kind, goal) in started.items():
        assert runs.get(run_id) == told[run_id]
        assert told[run_id]["outcome"]["classification"] == ("succeeded" if kind == "answered" else kind), (
            told[run_id]
        )
        assert starts[goal] == 1 or (kind, starts[goal]) == ("cancelled", 0)
        assert kind != "answered" or "Answered: The first" in told[run_id]["outcome"]["text"]
    audit_streams(runs, started)
    assert runs.call("sage.stats", learner="campaign", config=CATALOG)["revision"] == reports
    audit_leftovers(runs, started)
    return collections.Counter(runs=len(started), reports=reports)


def audit_streams(runs, started):
    """Each has the lines of the same scenario run with no kill, and folds to the same usage."""

    def summary(run_id):
        lines = runs.stream(run_id).splitlines()
        return collections.Counter(json.loads(text)["type"] for text in lines), runs.get(run_id)["usage"]

    for kind in {kind for kind, _ in started.values()} - {"cancelled"}:
        undisturbed = runs.wait(runs.start(f"<{kind}>", questionTimeoutMs=0))["runId"]
        for run_id in [run_id for run_id, (other, _) in started.items() if other == kind]:
            assert summary(run_id) == summary(undisturbed)


def audit_leftovers(runs, started):
    state = runs.sidecar.state
    daemon = psutil.Process(runs.sidecar.pid)
    until(
        lambda: not daemon.children() and not [file for file in daemon.open_files() if "/runs/" in file.path]
    )
    assert not runs.baro.survivors()
    ours = {run["runId"] for run in runs.call("run.list", limit=1000)["runs"]}
    assert {folder.name for folder in state.glob("runs/*")} == ours
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            assert not [file for file in process.open_files() if file.path.startswith(f"{state}/runs/")]
    assert {file.name for file in state.glob("runs/*/*")} <= RUN_FILES
    assert not [file for file in state.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]
    assert "level=error" not in runs.sidecar.log(), runs.sidecar.log()
    runs.sidecar.stop()
    with contextlib.closing(sqlite3.connect(state / "sidecar.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    totals = collections.Counter()
    for done in range(0, options.kills, KILLS_PER_ROUND):
        totals += play_round(f"{options.seed}.{done}", min(KILLS_PER_ROUND, options.kills - done))
        print(", ".join(f"{count} {name}" for name, count in totals.items()), flush=True)
    print("Every invariant held.")


if __name__ == "__main__":
    main()
