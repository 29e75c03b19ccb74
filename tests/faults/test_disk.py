"""A disk that is full or read-only, and a database that is damaged or too new."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.faults.support import Gated
from tests.support.baros import commit_files
from tests.support.repository import git, make_repository
from tests.support.runs import Runs
from tests.support.sidecar import RpcError, is_alive
from tests.support.waiting import until


@contextlib.contextmanager
def own_file_system(folder):
    folder.mkdir(parents=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def small_disk(sidecar, repo, baro):
    """`runs`, with the state folder, and so the workspaces, on a file system of its own."""
    with own_file_system(sidecar.state):
        try:
            yield Runs(sidecar.start(), repo, baro)
        finally:
            sidecar.end_processes()


def fill(folder):
    with contextlib.suppress(OSError), open(folder / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return folder / "filler"


def test_output_is_kept_through_a_full_disk_and_a_new_run_is_refused(small_disk):
    runs = small_disk
    baro = Gated(runs, then="for n in range(5000): emit(type='activity', text=str(n))\nemit(**DONE)")
    run_id = runs.start(command=baro.command)
    pid = baro.wait_for_start()["pid"]
    filler = fill(runs.sidecar.state)
    with pytest.raises(RpcError, match="has room"):
        runs.start("refused")
    baro.release()
    until(lambda: not is_alive(pid))
    assert runs.get(run_id)["state"] == "running"
    filler.unlink()
    assert runs.wait(run_id)["review"] == "landed"
    texts = [json.loads(line).get("text") for line in runs.stream(run_id).splitlines()]
    assert texts == [*map(str, range(5000)), None]
    assert len(runs.call("run.list")["runs"]) == 1
    assert {ref.split("/")[2] for ref in git(runs.repo, "for-each-ref", "refs/dsh-sidecar").splitlines()} == {
        run_id
    }


def test_a_baro_that_fails_on_a_full_disk_goes_on_when_there_is_room_and_teaches_nothing(small_disk):
    runs = small_disk
    runs.baro.script([Scenario(hold=["planning"]), Scenario()])
    run_id = runs.queue()
    until(lambda: runs.baro.reached("planning"))
    keeper, filler = runs.sidecar.keeper_pid(run_id), fill(runs.sidecar.state)
    runs.baro.release("planning")
    until(lambda: has_done_all_it_can(keeper))
    filler.unlink()
    assert [each["classification"] for each in runs.wait(run_id)["attempts"]] == ["interrupted", "succeeded"]
    assert [(lane["attempts"], lane["passRate"]) for lane in runs.call("lane.list")["lanes"]] == [(1, 1)]


def has_done_all_it_can(keeper):
    """It has exited, or sleeps until there is room."""
    with contextlib.suppress(OSError):
        return "nanosleep" in Path(f"/proc/{keeper}/wchan").read_text() or not is_alive(keeper)
    return True


@pytest.mark.parametrize("script", ["setup", "check"])
def test_a_script_that_fails_on_a_full_disk_is_run_again_when_there_is_room(small_disk, tmp_path, script):
    runs, began, go = small_disk, tmp_path / "began", tmp_path / "go"
    baro = Gated(runs)
    baro.release()
    command = f"echo $PPID >> {began}; until test -e {go}; do sleep 0.02; done; echo built > .git/built"
    run_id = runs.start(command=baro.command, **{script: command})
    keeper = int(until(lambda: began.exists() and began.read_text()))
    filler = fill(runs.sidecar.state)
    go.touch()
    until(lambda: has_done_all_it_can(keeper))
    filler.unlink()
    assert runs.wait(run_id)["review"] == "landed"
    assert (len(began.read_text().split()), len(baro.starts())) == (2, 1)


def test_a_queued_run_waits_for_room_and_says_so(small_disk):
    runs = small_disk
    runs.call("queue.pause")
    waiting, unwanted = runs.queue(), runs.queue()
    filler = fill(runs.sidecar.state)
    runs.call("queue.resume")
    runs.until(waiting, lambda run: run["activity"] == "Waiting for room on the disk")
    assert runs.call("run.cancel", runId=unwanted)["outcome"]["classification"] == "cancelled"
    filler.unlink()
    assert runs.outcome(waiting)["classification"] == "succeeded"
    assert len(runs.baro.runs()) == 1


def test_a_workspace_that_does_not_fit_is_taken_away_and_nothing_is_paid_for(small_disk):
    runs = small_disk
    commit_files(runs.repo, {"large": "x" * 5_000_000})
    outcome = runs.outcome(runs.queue())
    assert outcome["classification"] == "setup_failed"
    assert re.search("space|unable to write", outcome["reason"])
    assert not runs.baro.runs()
    assert not list(runs.sidecar.state.glob("workspaces/*"))


@pytest.mark.parametrize("full", ["state", "repository"])
def test_work_that_a_full_disk_keeps_from_coming_home_lands_when_there_is_room(small_disk, tmp_path, full):
    with own_file_system(tmp_path / "disk") as disk:
        runs = Runs(small_disk.sidecar, make_repository(disk / "repo"), small_disk.baro)
        baro = Gated(small_disk)
        run_id = runs.queue(command=baro.command)
        baro.wait_for_start()
        keeper = runs.sidecar.keeper_pid(run_id)
        runs.sidecar.kill()
        baro.release()
        until(lambda: not is_alive(keeper))
        filler = fill(runs.sidecar.state if full == "state" else disk)
        runs.sidecar.start()
        runs.until(run_id, lambda run: run["outcome"] or "room" in run["activity"])
        filler.unlink()
        assert runs.outcome(run_id)["stopReason"] == "completed"
        until(lambda: runs.call("run.list", state="finished")["runs"])
        assert runs.call("run.land", runId=run_id)["review"] == "landed"
        assert len(list(runs.repo.glob("work-*"))) == 1
        until(lambda: not list(runs.sidecar.state.glob("workspaces/*")))


def test_a_landing_that_cannot_be_recorded_happens_once(small_disk):
    runs = small_disk
    run_id = runs.wait(runs.queue())["runId"]
    until(lambda: not list(runs.sidecar.state.glob("workspaces/*")))
    filler = fill(runs.sidecar.state)
    with contextlib.suppress(RpcError):
        runs.call("run.land", runId=run_id)
    filler.unlink()
    assert runs.call("run.land", runId=run_id)["review"] == "landed"
    assert git(runs.repo, "reflog", "main").count("dsh-sidecar: land") == 1
    assert not git(runs.repo, "status", "--porcelain")


def test_an_outcome_that_cannot_be_stored_is_still_told_and_is_stored_later(small_disk):
    runs = small_disk
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    until(lambda: runs.baro.reached("S3"))
    filler = fill(runs.sidecar.state)
    os.kill(runs.sidecar.keeper_pid(run_id), 9)
    told = runs.wait(run_id)
    assert told["outcome"]["classification"] == "interrupted"
    with pytest.raises(RpcError, match="could not be stored yet"):
        runs.call("run.discard", runId=run_id)
    filler.unlink()
    until(lambda: runs.call("run.list", state="finished")["runs"])
    runs.sidecar.kill()
    runs.sidecar.start()
    assert runs.get(run_id) == told


def test_a_read_only_disk_is_named_and_costs_nothing(small_disk):
    runs = small_disk
    finished = runs.wait(runs.start())
    runs.sidecar.stop()
    until(
        lambda: (
            not subprocess.run(
                ["mount", "-o", "remount,ro", runs.sidecar.state], capture_output=True
            ).returncode
        )
    )
    refusal = runs.sidecar.cli("status")
    assert refusal.returncode == 1
    assert "Read-only file system" in refusal.stderr
    subprocess.run(["mount", "-o", "remount,rw", runs.sidecar.state], check=True)
    runs.sidecar.start()
    assert runs.get(finished["runId"]) == finished


def wreck_header(path):
    with path.open("r+b") as file:
        file.write(b"not a database, any more")


def wreck_pages(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (path.stat().st_size - 4096))


def wreck_runs_table_of_a_large_file(path):
    """Too large to be checked at start, so only a query finds the damage."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE ballast AS SELECT zeroblob(20000000)")
        [(page,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'runs'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def wreck_stored_results(path):
    """SQLite has no checksums, so it finds nothing wrong."""
    path.write_bytes(path.read_bytes().replace(b'{"runId"', bytes(8)))


def wreck_stored_requests(path):
    path.write_bytes(path.read_bytes().replace(b'{"format"', bytes(9)))


@pytest.mark.parametrize(
    "wreck",
    [
        wreck_header,
        wreck_pages,
        wreck_runs_table_of_a_large_file,
        wreck_stored_results,
        wreck_stored_requests,
    ],
)
def test_a_damaged_database_is_set_aside_and_the_runs_are_recovered(runs, wreck):
    runs.baro.script(Scenario(), when={"<held>": Scenario(hold=["S3"])})
    finished = runs.wait(runs.start(requestId="first"))
    live = runs.start("<held>")
    runs.sidecar.stop()
    database = runs.sidecar.state / "sidecar.db"
    wreck(database)
    wrecked = database.read_bytes()
    runs.sidecar.start()
    runs.baro.release("S3")
    assert runs.get(finished["runId"]) == finished
    assert runs.start(requestId="first") == finished["runId"]
    assert runs.outcome(live)["classification"] == "succeeded"
    assert wrecked in [file.read_bytes() for file in runs.sidecar.state.glob("sidecar.db.damaged-*")]


def test_damage_to_an_old_result_is_repaired_when_a_listing_meets_it(runs):
    program = runs.program("emit(**DONE)")
    ids = [runs.wait(runs.start(command=program))["runId"] for _ in range(6)]
    runs.sidecar.stop()
    database, start = runs.sidecar.state / "sidecar.db", f'{{"runId":"{ids[0]}"'.encode()
    database.write_bytes(database.read_bytes().replace(start, b"\xff" * len(start)))
    runs.sidecar.start()
    until(lambda: ids[0] in runs.sidecar.cli("status").stdout)
    assert list(runs.sidecar.state.glob("sidecar.db.damaged-*"))


def test_a_copy_of_a_runs_folder_does_not_stop_the_rebuild(runs):
    finished = runs.wait(runs.start())
    runs.sidecar.stop()
    folder = runs.sidecar.state / "runs" / finished["runId"]
    shutil.copytree(folder, folder.with_suffix(".bak"))
    (runs.sidecar.state / "sidecar.db").unlink()
    runs.sidecar.start()
    assert runs.call("run.list")["runs"] == [finished]


def test_a_database_from_a_newer_version_is_refused_untouched(sidecar):
    sidecar.start().stop()
    path = sidecar.state / "sidecar.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 9999")
    before = path.read_bytes()
    assert "newer dsh-sidecar" in sidecar.cli("status").stderr
    assert sidecar.cli("serve").returncode == 2
    assert path.read_bytes() == before
