"""A disk that is full or read-only, and a database that is damaged or too new."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.runs import Runs
from tests.support.sidecar import RpcError
from tests.support.waiting import until


@pytest.fixture
def small_disk(sidecar, repo, baro):
    """`runs`, with the state folder on a file system of its own."""
    sidecar.state.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", sidecar.state]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield Runs(sidecar.start(), repo, baro)
    finally:
        sidecar.end_processes()
        subprocess.run(["umount", "--lazy", sidecar.state], check=True)


def fill(folder):
    with contextlib.suppress(OSError), open(folder / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return folder / "filler"


def test_a_run_goes_on_through_a_full_disk_and_loses_nothing(small_disk):
    runs = small_disk
    runs.baro.script(Scenario(hold=["planning"], burst=300))
    run_id = runs.start()
    until(lambda: runs.baro.reached("planning"))
    filler = fill(runs.sidecar.state)
    with pytest.raises(RpcError, match="has room"):
        runs.start("refused")
    runs.baro.release("planning")
    until(lambda: not runs.baro.survivors())
    assert runs.get(run_id)["state"] == "running"
    filler.unlink()
    assert runs.outcome(run_id)["classification"] == "succeeded"
    undisturbed = runs.wait(runs.start())["runId"]
    assert len([json.loads(text) for text in runs.stream(run_id).splitlines()]) == runs.stream(
        undisturbed
    ).count(b"\n")
    assert len(runs.call("run.list")["runs"]) == 2


def test_an_outcome_that_cannot_be_stored_is_still_told_and_is_stored_later(small_disk):
    runs = small_disk
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    filler = fill(runs.sidecar.state)
    os.kill(runs.sidecar.keeper_pid(run_id), 9)
    told = runs.wait(run_id)
    assert told["outcome"]["classification"] == "interrupted"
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
