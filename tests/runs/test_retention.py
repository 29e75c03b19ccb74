"""The output cap, retention and `clean`."""

import contextlib
import sqlite3
import subprocess

from dsh_sidecar.testing.baro import Scenario
from tests.support.repository import git
from tests.support.waiting import until

DAY_MS = 86_400_000


def listed(runs):
    return [run["runId"] for run in runs.call("run.list")["runs"]]


def restart_with_ages(runs, days_by_id):
    runs.sidecar.stop()
    with contextlib.closing(sqlite3.connect(runs.sidecar.state / "sidecar.db")) as database, database:
        for run_id, days in days_by_id.items():
            database.execute(
                "UPDATE run_facts SET settled_at = settled_at - ? WHERE seq = (SELECT seq FROM runs WHERE run_id = ?)",
                (days * DAY_MS, run_id),
            )
    runs.sidecar.start()


def test_a_run_whose_output_passes_its_cap_still_gets_its_outcome(runs):
    runs.sidecar.configure(maxOutputMb=0.05)
    runs.baro.script(Scenario(burst=5000))
    run = runs.wait(runs.start())
    assert (run["outcome"]["classification"], run["outcome"]["storiesCompleted"]) == ("succeeded", 3)
    assert "went unsaved" in run["outcome"]["text"]
    assert len(runs.stream(run["runId"])) < 200_000


def test_old_runs_go_by_default(runs):
    old, recent = (runs.wait(runs.start())["runId"] for _ in range(2))
    restart_with_ages(runs, {old: 91, recent: 89})
    until(lambda: listed(runs) == [recent])
    assert [folder.name for folder in runs.sidecar.state.glob("runs/*")] == [recent]


def test_the_oldest_runs_go_when_the_total_is_too_large(runs):
    program = runs.program('emit(type="story_log", line="x" * 1_000_000)')
    ids = [runs.wait(runs.start(command=program))["runId"] for _ in range(3)]
    runs.sidecar.configure(retentionMb=2.5)
    restart_with_ages(runs, dict.fromkeys(ids, 1))
    until(lambda: listed(runs) == ids[:0:-1])


def test_clean_spares_live_runs_and_all_work_that_nobody_has_reviewed(runs):
    runs.baro.script(Scenario(), when={"<held>": Scenario(hold=["S1"])})
    landed, pending = (runs.wait(start())["runId"] for start in (runs.start, runs.queue))
    cancelled, live = runs.start("<held>"), runs.start("<held>")
    until(lambda: len(runs.baro.reached("S1")) == 4)
    assert "Unmerged work is kept" in runs.call("run.cancel", runId=cancelled)["outcome"]["text"]
    cleaned = runs.call("run.clean", olderThanDays=0)
    assert pending in listed(runs)
    assert live in listed(runs)
    assert landed not in listed(runs)
    refs = git(runs.repo, "for-each-ref", "--format=%(refname)", "refs/dsh-sidecar")
    assert landed not in refs
    assert cancelled in refs
    assert all(ref in refs for leftovers in cleaned["leftovers"] for ref in leftovers["branches"])


def test_a_discarded_run_is_kept_from_the_day_of_its_discard(runs):
    run_id = runs.wait(runs.queue())["runId"]
    restart_with_ages(runs, {run_id: 200})
    runs.call("run.discard", runId=run_id)
    assert runs.call("run.clean")["runsRemoved"] == 0
    assert runs.call("run.clean", olderThanDays=0)["runsRemoved"] == 1
    assert git(runs.repo, "for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_landed_runs_branch_goes_with_it_unless_the_landing_was_undone(runs):
    runs.wait(runs.start("Stays landed"))
    undone = runs.wait(runs.start("Is undone"))
    subprocess.run(undone["reviewNote"]["undo"], shell=True, check=True, capture_output=True)
    assert runs.call("run.clean", olderThanDays=0)["runsRemoved"] == 2
    assert git(runs.repo, "branch", "--format=%(refname:short)").split() == [
        undone["outcome"]["branch"],
        "main",
    ]
