"""Faults in the rest of the tree: the keeper, baro, the machine and its clock."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import dsh_sidecar
from dsh_sidecar.clock import boot_id
from dsh_sidecar.testing.baro import Scenario
from tests.faults.support import Gated
from tests.support.baros import commit_files
from tests.support.repository import git
from tests.support.sidecar import is_alive
from tests.support.waiting import until


def held_at_last_story(runs, **params):
    runs.baro.script(Scenario(hold=["S3"], stubborn=True))
    run_id = runs.start(disposeGraceMs=400, **params)
    until(lambda: runs.baro.reached("S3"))
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    return run_id


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("daemon_is_down", [False, True])
def test_a_killed_keeper_gives_interrupted_with_what_had_merged_and_no_orphan(runs, number, daemon_is_down):
    run_id = held_at_last_story(runs)
    if daemon_is_down:
        runs.sidecar.kill()
    os.kill(runs.sidecar.keeper_pid(run_id), number)
    runs.sidecar.start()
    outcome = runs.outcome(run_id)
    assert (outcome["classification"], outcome["storiesCompleted"], outcome["commits"]) == (
        "interrupted",
        2,
        4,
    )
    assert not runs.baro.survivors()


@pytest.mark.parametrize("process", ["launcher", "host"])
def test_a_killed_baro_gives_no_result_and_no_orphan(runs, process):
    run_id = held_at_last_story(runs)
    os.kill(runs.baro.runs()[0].pids[process], signal.SIGKILL)
    assert runs.outcome(run_id)["classification"] == "no_result"
    assert not runs.baro.survivors()


def test_a_shutdown_that_signals_keeper_and_baro_together_gives_interrupted(runs):
    run_id = held_at_last_story(runs)
    keeper, launcher = runs.sidecar.keeper_pid(run_id), runs.baro.runs()[0].pids["launcher"]
    os.kill(keeper, signal.SIGSTOP)
    until(lambda: psutil.Process(keeper).status() == psutil.STATUS_STOPPED)
    os.kill(launcher, signal.SIGTERM)
    until(lambda: not is_alive(launcher))
    os.kill(keeper, signal.SIGTERM)
    os.kill(keeper, signal.SIGCONT)
    assert runs.outcome(run_id)["classification"] == "interrupted"


def test_a_stopped_baro_is_still_cancelled(runs):
    run_id = held_at_last_story(runs)
    for pid in runs.baro.survivors():
        os.kill(pid, signal.SIGSTOP)
    assert runs.call("run.cancel", runId=run_id)["outcome"]["classification"] == "cancelled"
    assert not runs.baro.survivors()


def test_after_a_reboot_a_run_is_interrupted_the_queue_goes_on_and_a_reused_pid_is_left_alone(runs):
    """No pid is ever trusted."""
    runs.sidecar.configure(maxRuns=1)
    running, queued = held_at_last_story(runs), runs.queue("queued")
    runs.sidecar.reboot()
    runs.baro.release("S3")
    runs.sidecar.socket.unlink()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as innocent:
        status = runs.sidecar.state / "runs" / running / "status.json"
        status.write_text(json.dumps(json.loads(status.read_text()) | {"pid": innocent.pid}))
        (runs.sidecar.state / "daemon.lock").write_text(f"{innocent.pid}\n{runs.sidecar.socket}\n")
        assert "not running" in runs.sidecar.cli("stop").stdout
        assert runs.sidecar.cli("wait", running).returncode == 1
        assert [runs.outcome(each)["classification"] for each in (running, queued)] == [
            "interrupted",
            "succeeded",
        ]
        assert innocent.poll() is None
    assert len(runs.baro.runs()) == 2


@pytest.mark.parametrize("step", ["setup", "baro"])
def test_nothing_is_started_in_a_workspace_that_a_power_cut_may_have_torn(runs, tmp_path, step):
    """The database is synced, and neither a new workspace nor a keeper's status is."""
    baro, mark = Gated(runs, then="assert open('README.md').read(); emit(**DONE)"), tmp_path / "mark"
    setup = f"test -e {mark} || (touch {mark}; sleep 600)" if step == "setup" else f"touch {mark}"
    run_id = runs.queue(command=baro.command, setup=setup)
    until(mark.exists if step == "setup" else baro.starts)
    runs.sidecar.reboot()
    for file in runs.sidecar.state.glob("runs/**/status.json"):
        file.unlink()
    [readme] = runs.sidecar.state.glob("workspaces/*/README.md")
    readme.write_text("")
    with contextlib.closing(sqlite3.connect(runs.sidecar.state / "sidecar.db")) as database, database:
        database.execute("UPDATE runs SET course = CAST(replace(course, ?, 'earlier') AS BLOB)", [boot_id()])
    baro.release()
    runs.sidecar.start()
    outcome = runs.outcome(run_id)
    assert (outcome["stopReason"], outcome["filesChanged"]) == ("completed", 1)


def test_a_copy_that_outlives_a_killed_daemon_does_not_spoil_the_next_workspace(runs, tmp_path):
    """git is made to stand for any program that is still filling the workspace."""
    stalled, spoil = tmp_path / "stalled", tmp_path / "spoil"
    smudge = (
        f"test -e {stalled} && exec cat; top=$PWD; touch {stalled}; until test -e {spoil}; do sleep 0.02; done; "
        f'echo stale > "$top/README.md"; rm {spoil}'
    )
    git(runs.repo, "config", "filter.slow.smudge", smudge)
    commit_files(runs.repo, {".gitattributes": "README.md filter=slow\n"})
    baro = Gated(runs, then="assert 'stale' not in open('README.md').read(); emit(**DONE)")
    run_id = runs.queue(command=baro.command)
    until(stalled.exists)
    runs.sidecar.kill()
    runs.sidecar.start()
    baro.wait_for_start()
    spoil.touch()
    until(lambda: not spoil.exists())
    baro.release()
    assert runs.outcome(run_id)["stopReason"] == "completed"
    until(lambda: not list(runs.sidecar.state.glob("workspaces/*")))


def test_a_power_cut_that_tore_the_runs_files_gives_no_false_success(runs):
    run_id = held_at_last_story(runs)
    runs.sidecar.kill()
    os.kill(runs.sidecar.keeper_pid(run_id), signal.SIGKILL)
    folder = runs.sidecar.state / "runs" / run_id
    for name in ("status.json", "notes.json", "checkpoint.json"):
        (folder / name).write_bytes(b"")
    with (folder / "stream.jsonl").open("ab") as stream:
        stream.write(b'{"success":true,"type":"done"\0\0\0')
    runs.sidecar.start()
    assert runs.outcome(run_id)["classification"] == "interrupted"


def test_a_run_goes_on_through_an_upgrade_that_deletes_the_old_code(runs, tmp_path):
    old = tmp_path / "old" / "dsh_sidecar"
    shutil.copytree(Path(dsh_sidecar.__file__).parent, old)
    (old / "__init__.py").write_text('__version__ = "0.0.1"\n')
    runs.sidecar.stop()
    runs.sidecar.env["PYTHONPATH"] = str(old.parent)
    runs.sidecar.start()
    assert runs.call("hello")["version"] == "0.0.1"
    run_id = held_at_last_story(runs, env={"API_KEY": "sk-4f9a7c21d8e3b6054a1f"})
    runs.sidecar.stop()
    shutil.rmtree(old.parent)
    runs.sidecar.start()
    runs.baro.release("S3")
    assert runs.outcome(run_id)["classification"] == "succeeded"
    assert not runs.baro.survivors()


@pytest.mark.parametrize("hours", [-30, 30], ids=["set back", "slept or set forward"])
def test_a_wall_clock_that_jumps_trips_no_limit(runs, tmp_path, hours):
    """Sleep moves the wall clock and not the monotonic one. libfaketime does so for daemon and keeper."""
    libraries = list(Path("/usr/lib").glob("**/faketime/libfaketime.so.1"))
    if not libraries:
        assert not os.environ.get("CI"), "libfaketime is not installed"
        pytest.skip("libfaketime is not installed")
    clock = tmp_path / "clock"
    clock.write_text("+0")
    faked = (
        f"LD_PRELOAD={libraries[0]} FAKETIME_TIMESTAMP_FILE={clock} FAKETIME_NO_CACHE=1 DONT_FAKE_MONOTONIC=1"
    )
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n{faked} exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    # The daemon starts keepers with `sys.executable`.
    boot = (
        f"import sys; sys.executable = {str(python)!r}; from dsh_sidecar.server.__main__ import main; main()"
    )
    runs.sidecar.stop()
    runs.sidecar.spawn([python, "-c", boot, "dsh_sidecar.server"])
    until(runs.sidecar.answers)
    runs.baro.script(Scenario(question="Which?"))
    run_id = runs.start(timeoutMs=3_600_000)
    runs.until(run_id, lambda run: run["state"] == "waiting")
    clock.write_text(f"{hours:+}h")
    runs.call("run.answer", runId=run_id, text="This one")
    run = runs.wait(run_id)
    assert round((run["finishedAt"] - run["startedAt"]) / 3_600_000) == hours
    assert (run["outcome"]["classification"], run["warnings"]) == ("succeeded", [])
    assert 0 < run["outcome"]["activeMs"] < 300_000


def test_the_machine_is_kept_from_idling_where_sleep_may_not_be_blocked(runs, tmp_path):
    program = tmp_path / "systemd-inhibit"
    program.write_text(f'#!/bin/sh\ntest "$1" = --what=idle && echo $$ > {tmp_path}/held && exec cat\n')
    program.chmod(0o755)
    runs.sidecar.configure(keepAwake=True)
    baro, held = Gated(runs), tmp_path / "held"
    runs.start(command=baro.command, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    inhibitor = int(until(lambda: held.exists() and held.read_text()))
    baro.wait_for_start()
    assert is_alive(inhibitor)
    baro.release()
    until(lambda: not is_alive(inhibitor))


def test_a_finished_run_leaves_no_process_or_descriptor_in_the_daemon(runs):
    daemon = psutil.Process(runs.sidecar.pid)

    def pipes_and_run_files():
        targets = [os.path.realpath(link) for link in Path(f"/proc/{daemon.pid}/fd").iterdir()]
        return sorted(target for target in targets if "/runs/" in target or "pipe:" in target)

    before = pipes_and_run_files()
    run_id = runs.start()
    keeper = runs.sidecar.keeper_pid(run_id)
    runs.wait(run_id)
    until(lambda: pipes_and_run_files() == before and not daemon.children())
    assert not is_alive(keeper)
