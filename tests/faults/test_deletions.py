"""What a live run stands on is deleted or spoilt: its folder, the state folder, the installation."""

import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

import dsh_sidecar
from tests.faults.support import Gated
from tests.support.repository import git
from tests.support.runs import Runs
from tests.support.sidecar import RpcError, is_alive
from tests.support.waiting import until


def emptied(folder):
    for file in folder.iterdir():
        file.unlink()


@pytest.mark.parametrize(
    ("delete", "daemon_is_down"), [(shutil.rmtree, False), (shutil.rmtree, True), (emptied, True)]
)
def test_a_run_whose_folder_is_deleted_ends_and_keeps_its_commits(runs, delete, daemon_is_down):
    baro = Gated(runs)
    run_id = runs.queue(command=baro.command)
    pid = baro.wait_for_start()["pid"]
    if daemon_is_down:
        runs.sidecar.stop()
    delete(runs.sidecar.state / "runs" / run_id)
    until(lambda: not is_alive(pid))
    runs.sidecar.start()
    outcome = runs.outcome(run_id)
    assert (outcome["classification"], outcome["commits"], len(baro.starts())) == ("interrupted", 1, 1)
    assert "was deleted" in outcome["reason"]
    assert "work-" in git(runs.repo, "ls-tree", "--name-only", outcome["branch"])


def test_a_cancel_is_answered_when_the_folder_goes_under_a_check_or_in_the_queue(runs, tmp_path):
    runs.sidecar.configure(maxRuns=1)
    baro, pid_file = Gated(runs), tmp_path / "check.pid"
    baro.release()
    checked = runs.queue(command=baro.command, check=f"echo $$ > {pid_file}; exec sleep 600")
    queued = runs.queue(command=baro.command)
    pid = int(until(lambda: pid_file.exists() and pid_file.read_text()))
    shutil.rmtree(runs.sidecar.state / "runs")
    assert runs.call("run.cancel", runId=checked)["outcome"]["stopReason"] != "completed"
    assert "was deleted" in runs.outcome(queued)["reason"]
    assert (is_alive(pid), len(baro.starts())) == (False, 1)


def test_deleting_the_state_folder_ends_the_run_and_the_daemon_serves_on(runs):
    baro = Gated(runs)
    run_id = runs.queue(command=baro.command)
    pid = baro.wait_for_start()["pid"]
    shutil.rmtree(runs.sidecar.state)
    assert "was deleted" in runs.outcome(run_id)["reason"]
    assert not is_alive(pid)
    baro.release()
    later = runs.wait(runs.start(command=baro.command))
    assert later["review"] == "landed"
    assert "has stopped" in runs.sidecar.cli("stop").stdout
    runs.sidecar.start()
    assert runs.get(later["runId"]) == later


def test_deleting_the_state_folder_with_no_daemon_leaves_no_process(runs):
    baro = Gated(runs)
    run_id = runs.queue(command=baro.command, env={"API_KEY": "sk-4f9a7c21d8e3b6054a1f"})
    pids = [baro.wait_for_start()["pid"], runs.sidecar.keeper_pid(run_id), *runs.sidecar.standby_pids()]
    runs.sidecar.stop()
    shutil.rmtree(runs.sidecar.state)
    until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize("name", ["stream.jsonl", "notes.json", "status.json"])
def test_an_error_that_repeats_ends_the_run_says_why_and_frees_the_queue(runs, name):
    runs.sidecar.configure(maxRuns=1)
    baro = Gated(runs)
    broken, queued = (runs.queue(command=baro.command) for _ in range(2))
    pid = baro.wait_for_start()["pid"]
    runs.sidecar.stop()
    file = runs.sidecar.state / "runs" / broken / name
    file.unlink(missing_ok=True)
    (file / "in the way").mkdir(parents=True)
    runs.sidecar.start()
    run = runs.wait(broken)
    assert (run["outcome"]["classification"], run["review"]) == ("failed", "pending")
    assert "Is a directory" in run["outcome"]["reason"]
    assert run["outcome"]["commits"] == 1
    assert not is_alive(pid)
    baro.release()
    assert runs.outcome(queued)["stopReason"] == "completed"


@pytest.mark.parametrize("culprit", ["observer.Consequences.recording", "observer.Consequences.changed"])
def test_a_bug_in_what_follows_from_a_run_costs_neither_its_outcome_nor_the_daemon(sidecar, repo, culprit):
    boot = f"from dsh_sidecar.runs import observer; {culprit} = None; import dsh_sidecar.server.__main__ as m; m.main()"
    daemon = sidecar.spawn([sys.executable, "-c", boot, "dsh_sidecar.server"])
    until(sidecar.answers)
    runs = Runs(sidecar, repo, None)
    runs.baro = Gated(runs)
    runs.baro.release()
    run = runs.wait(runs.start())
    assert (run["review"], daemon.poll()) == ("landed", None)
    assert "level=error" in sidecar.log()
    assert (sidecar.state / "runs" / run["runId"] / "result.json").exists()


@pytest.mark.parametrize("part", ["venv", "package"])
def test_a_deleted_installation_is_named_and_its_runs_wait_for_another(sidecar, repo, tmp_path, part):
    venv.create(tmp_path / "venv", symlinks=True)
    shutil.copytree(Path(dsh_sidecar.__file__).parent, tmp_path / "package" / "dsh_sidecar")
    sidecar.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "package"), *filter(None, sys.path)])
    sidecar.configure(maxRuns=2)
    sidecar.spawn([tmp_path / "venv/bin/python", "-m", "dsh_sidecar.server"])
    until(sidecar.answers)
    runs = Runs(sidecar, repo, None)
    baro = runs.baro = Gated(runs)
    checked, unchecked, queued = runs.queue(check="true"), runs.queue(), runs.queue()
    until(lambda: len(baro.starts()) == 2)
    shutil.rmtree(tmp_path / part)
    with pytest.raises(RpcError, match=r"has been removed.*dsh-sidecar setup"):
        runs.start()
    baro.release()
    assert runs.outcome(unchecked)["stopReason"] == "completed"
    with pytest.raises(RpcError, match="has been removed"):
        runs.call("run.land", runId=unchecked)
    for run_id in (checked, queued):
        runs.until(run_id, lambda run: "has been removed" in run["activity"])
    assert runs.call("run.cancel", runId=queued)["outcome"]["classification"] == "cancelled"
    sidecar.stop()
    sidecar.start()
    assert runs.outcome(checked)["classification"] == "succeeded"
