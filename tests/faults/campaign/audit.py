"""What must hold however often the daemon was killed."""

import collections
import contextlib
import fcntl
import json
import os
import sqlite3
from pathlib import Path

import psutil

from tests.faults.campaign.clients import CATALOG, FAILURES, SECRET
from tests.support.repository import git
from tests.support.waiting import until

DRAFT = "draft.txt"
_USERS_FILES = {"README.md", ".gitignore", DRAFT}
_RUN_FILES = {"request.json", "notes.json", "status.json", "stream.jsonl", "stderr.log", "result.json"}
_UNCHANGED_BY_REVIEW = ("finishedAt", "attempts", "stories", "usage", "base")


def no_landing_is_half_done(repo, baro):
    """A landing that outlived the daemon holds this lock until it is over."""
    lock = os.open(repo / ".git", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        present = _files_in_checkout(repo)
        status = git(repo, "--no-optional-locks", "status", "--porcelain").splitlines()
    finally:
        os.close(lock)
    assert all(line.startswith("??") for line in status) if (repo / DRAFT).exists() else not status, status
    for record in baro.runs():
        assert set(record.files) <= present or not set(record.files) & present, record


def everything(runs, clients, logs):
    orders = {run_id: order for client in clients for run_id, order in client.orders.items()}
    reports = sum(client.reports for client in clients)
    shown = {run["runId"]: run for run in runs.call("run.list", limit=1000)["runs"]}
    assert set(shown) == set(orders)
    records = collections.defaultdict(list)
    for record in runs.baro.runs():
        assert record.env["API_KEY"] == SECRET
        records[Path(record.cwd).name.partition("-")[0]].append(record)
    assert set(records) <= set(orders)
    for run_id, order in orders.items():
        _outcome(order, shown[run_id], records[run_id])
        _scripts(order, shown[run_id], logs)
    for repo in clients[0].bases:
        no_landing_is_half_done(repo, runs.baro)
        _repository(repo, {key: each for key, each in orders.items() if each.repo == repo}, shown, records)
    _leftovers(runs, set(orders))
    attempts = [attempt for run in shown.values() for attempt in run["attempts"]]
    _learning(runs, shown.values(), reports)
    _streams(runs, orders, shown)
    return collections.Counter(
        {
            "runs": len(orders),
            "attempts": len(attempts),
            "refused attempts": sum(bool(attempt["providerFault"]) for attempt in attempts),
            "landings": sum(order.lands for order in orders.values()),
            "reports": reports,
        }
    )


def _outcome(order, run, records):
    outcome, attempts = run["outcome"], run["attempts"]
    assert [run[key] for key in _UNCHANGED_BY_REVIEW] == [order.told[key] for key in _UNCHANGED_BY_REVIEW]
    assert outcome["classification"] == (order.kind if order.kind in FAILURES else "succeeded"), run
    assert outcome["classification"] == order.told["outcome"]["classification"]
    assert run["review"] == order.review, run
    assert order.params["origin"]["background"] or order.told["review"] == "landed", order.told
    earlier = [attempt["providerFault"] or attempt["classification"] for attempt in attempts[:-1]]
    expected = {"second": ["verification_failed"], "limited": ["rate_limit"] * len(earlier)}
    assert earlier == expected.get(order.kind, []), run
    assert len(records) == len(attempts) or (order.kind, len(records)) == ("cancelled", 0), run
    assert order.kind != "answered" or "Answered: The first" in outcome["text"]


def _scripts(order, run, logs):
    """Each ran once for each attempt that came to it, and had the credential."""
    if order.kind in FAILURES:
        return
    for script in order.params.keys() & {"setup", "check"}:
        lines = [line for line in (logs / script).read_text().splitlines() if line.startswith(run["runId"])]
        assert all(line.endswith(f" {len(SECRET)}") for line in lines), lines
        if script == "check":
            # A failure is tried on the base too.
            assert len(lines) == (3 if order.kind == "second" else 1), (lines, run)
        elif order.params.get("lane") == "codex":
            assert len(lines) == 1, (lines, run)
        else:
            # An attempt gives its turn back if its lane was paused during `setup`.
            assert len(lines) >= len(run["attempts"]), (lines, run)


def _repository(repo, orders, shown, records):
    refs = git(repo, "for-each-ref", "--format=%(refname)").splitlines()
    assert {ref.split("/")[2] for ref in refs if ref.startswith("refs/dsh-sidecar/")} <= set(orders)
    branches = {
        shown[key]["outcome"]["branch"]
        for key, each in orders.items()
        if each.review in ("landed", "pending")
    }
    assert {ref.removeprefix("refs/heads/") for ref in refs if ref.startswith("refs/heads/")} == {
        "main",
        *branches,
    }
    moves, landed = git(repo, "reflog", "--format=%gs", "main").splitlines(), set()
    for run_id, order in orders.items():
        kept = set()
        for ref in (ref for ref in refs if ref.startswith(f"refs/dsh-sidecar/{run_id}/")):
            kept.update(git(repo, "ls-tree", "-r", "--name-only", ref).splitlines())
        assert {name for record in records[run_id] for name in record.files} <= kept, shown[run_id]
        assert (f"refs/dsh-sidecar/{run_id}/landed" in refs) == order.lands, shown[run_id]
        assert moves.count(f"dsh-sidecar: land {run_id}") == (order.lands and not (repo / DRAFT).exists())
        if order.review in ("landed", "revised"):
            landed.update(records[run_id][-1].files)
    assert _files_in_checkout(repo) - _USERS_FILES == landed
    left = [
        path for pattern in ("*.lock", "tmp_*", "dsh-sidecar-*") for path in (repo / ".git").rglob(pattern)
    ]
    assert not left, left
    git(repo, "fsck", "--no-dangling")


def _files_in_checkout(repo):
    return set(git(repo, "ls-files", "--cached", "--others", "--exclude-standard").splitlines())


def _leftovers(runs, run_ids):
    sidecar, state = runs.sidecar, runs.sidecar.state
    daemon = psutil.Process(sidecar.pid)
    until(lambda: not list(state.glob("workspaces/*")))
    until(lambda: not daemon.children() and not sidecar.standby_pids())
    assert not runs.baro.survivors()
    trees = [
        tree for record in runs.baro.runs() if record.worktrees for tree in Path(record.worktrees).glob("*")
    ]
    assert not trees, trees
    assert {folder.name for folder in state.glob("runs/*")} == run_ids
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            assert not [file for file in process.open_files() if file.path.startswith(f"{state}/runs/")]
    assert {file.name for file in state.glob("runs/**/*") if not file.is_dir()} <= _RUN_FILES
    # The simulated baro's own records hold its environment.
    for folder in (sidecar.root, *runs.repo.parent.glob("?")):
        assert not [
            file for file in folder.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()
        ]
    assert "level=error" not in sidecar.log(), sidecar.log()


def _learning(runs, shown, reports):
    """Each verdict and report counts once, in the database and in the journal that can rebuild it."""
    judged = [
        attempt
        for run in shown
        for attempt in run["attempts"]
        if attempt["classification"] in ("succeeded", "verification_failed")
        and "The base fails" not in run["outcome"]["reason"]
    ]

    def counts():
        lanes = {
            lane["name"]: lane["attempts"] for lane in runs.call("lane.list")["lanes"] if lane["attempts"]
        }
        return lanes, runs.call("sage.stats", learner="campaign", config=CATALOG)["revision"]

    expected = collections.Counter(attempt["lane"] for attempt in judged), reports
    assert counts() == expected, (counts(), expected)
    runs.sidecar.stop()
    path = runs.sidecar.state / "sidecar.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    path.unlink()
    runs.sidecar.start()
    assert counts() == expected, (counts(), expected)


def _streams(runs, orders, shown):
    """Each has the lines of the same scenario run with no kill, and folds to the same usage."""

    def summary(run):
        lines = Path(run["streamPath"]).read_bytes().splitlines()
        return collections.Counter(json.loads(text)["type"] for text in lines), run["attempts"][-1]["costUsd"]

    def played(order):
        return "succeeded" if order.kind in ("second", "limited") else order.kind

    for kind in set(map(played, orders.values())) - {"cancelled"}:
        undisturbed = runs.wait(runs.start(f"<{kind}>", questionTimeoutMs=0, lane="claude"))
        for run_id in [run_id for run_id, order in orders.items() if played(order) == kind]:
            assert summary(shown[run_id]) == summary(undisturbed), shown[run_id]
