"""The output cap, retention and `clean`."""

import contextlib
import sqlite3

from dsh_sidecar.testing.baro import Scenario
from tests.support.repository import git, make_repository
from tests.support.waiting import until

DAY_MS = 86_400_000


def listed(runs):
    return [run["runId"] for run in runs.call("run.list")["runs"]]


def restart_with_ages(runs, days_by_id):
    runs.sidecar.stop()
    with contextlib.closing(sqlite3.connect(runs.sidecar.state / "sidecar.db")) as database, database:
        for run_id, days in days_by_id.items():
            database.execute(
                "UPDATE runs SET finished_at = finished_at - ? WHERE run_id = ?", (days * DAY_MS, run_id)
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


def test_clean_spares_live_runs_and_only_lists_what_baro_left(runs, tmp_path):
    runs.baro.script(Scenario(), when={"<held>": Scenario(hold=["S1"])})
    branch = runs.outcome(runs.start())["branch"]
    worktree = tmp_path / "baro-worktrees" / "r" / "S1"
    git(runs.repo, "worktree", "add", "-q", "-b", "baro-wt/r/S1", str(worktree))
    live = runs.start("<held>", cwd=str(make_repository(tmp_path / "other")))
    output = runs.sidecar.cli("clean", "--older-than", "0").stdout
    assert "Removed 1 finished run," in output
    assert f"worktree  {worktree}" in output
    assert f"branch    {branch}" in output
    assert listed(runs) == [live]
    assert worktree.is_dir()
    assert git(runs.repo, "branch", "--list", branch)
