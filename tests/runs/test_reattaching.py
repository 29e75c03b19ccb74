"""Runs outlive the daemon."""

import contextlib
import json
import sqlite3
import subprocess

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sidecar import CLI, is_alive
from tests.support.waiting import until

SECRET = "sk-live-4f9a7c21d8e3b6054a1f"


@pytest.mark.parametrize("ends_first", [True, False], ids=["ends before the restart", "ends after it"])
def test_a_killed_daemon_loses_and_doubles_nothing(runs, ends_first):
    runs.baro.script(Scenario(hold=["S3"], burst=500))
    run_id = runs.start()
    runs.until(run_id, lambda run: run["progress"]["completed"] == 2)
    keeper = runs.sidecar.keeper_pid(run_id)
    runs.sidecar.kill()
    if ends_first:
        runs.baro.release("S3")
        until(lambda: not is_alive(keeper))
    runs.sidecar.start()
    runs.baro.release("S3")
    run = runs.wait(run_id)
    undisturbed = runs.wait(runs.start())
    assert run["outcome"]["classification"] == "succeeded"
    assert (run["usage"], run["stories"]) == (undisturbed["usage"], undisturbed["stories"])
    assert len(run["milestones"]) == len(undisturbed["milestones"])
    assert runs.stream(run_id).count(b"\n") == runs.stream(undisturbed["runId"]).count(b"\n")


def test_a_long_stream_is_folded_on_from_its_checkpoint(runs):
    program = runs.program("""
        for _ in range(3000):
            emit(type="token_usage", input_tokens=1, padding="x" * 4000)
        emit(type="conversation_needs_input")
        sys.stdin.readline()
        emit(**DONE)
    """)
    run_id = runs.start(command=program)
    runs.until(run_id, lambda run: run["state"] == "waiting")
    runs.sidecar.kill()
    assert json.loads((runs.sidecar.state / "runs" / run_id / "checkpoint.json").read_text())["offset"] > 0
    runs.sidecar.start()
    assert runs.until(run_id, lambda run: run["state"] == "waiting")["usage"]["inputTokens"] == 3000


def test_a_queued_run_keeps_its_credential_through_a_restart_with_none_on_disk(runs):
    runs.sidecar.configure(maxRuns=1)
    runs.baro.script(Scenario(hold=["intake"]))
    runs.start("first")
    queued = runs.start("second", env={"API_KEY": SECRET})
    runs.sidecar.kill()
    files = [file for file in runs.sidecar.root.rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    runs.sidecar.start()
    assert runs.get(queued)["state"] == "queued"
    runs.baro.release("intake")
    assert runs.outcome(queued)["classification"] == "succeeded"
    assert runs.baro.runs()[1].env["API_KEY"] == SECRET


def test_a_waiting_command_starts_a_new_daemon_and_gets_the_outcome(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    command = [*CLI, "run", "Go", "--command", runs.baro.command]
    with subprocess.Popen(
        command, cwd=runs.repo, env=runs.sidecar.env, stdout=subprocess.PIPE, text=True
    ) as waiter:
        until(lambda: runs.baro.reached("S3"))
        runs.sidecar.kill()
        runs.baro.release("S3")
        output = waiter.communicate()[0]
    assert waiter.returncode == 0
    assert output.count("S1 merged") == output.count("baro succeeded.") == 1


def test_the_outcome_follows_a_flood_of_plain_text(runs):
    program = runs.program(r"""
        for _ in range(100):
            sys.stdout.write("y\n" * 500_000)
        emit(**DONE)
    """)
    assert runs.outcome(runs.start(command=program))["classification"] == "succeeded"


def test_broken_unknown_and_huge_lines_cost_nothing(runs):
    program = runs.program(r"""
        sys.stdout.buffer.write(b'\xff\x00{"type":\n[1]\n{"type":"from_the_future"}\n' + b"[" * 99999 + b"\n")
        emit(type="story_merged", id="S1", padding="x" * 9_000_000)
        emit(type="story_diff", diff="x" * 40_000_000)
        sys.stdout.write(json.dumps(DONE))
    """)
    run = runs.wait(runs.start(command=program))
    assert (run["outcome"]["classification"], run["stories"][0]["state"]) == ("succeeded", "merged")
    assert [warning["code"] for warning in run["warnings"]] == ["output_dropped"]


def test_an_unknown_field_in_a_stored_record_is_passed_over(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    until(lambda: runs.baro.reached("S3"))
    runs.sidecar.stop()
    with contextlib.closing(sqlite3.connect(runs.sidecar.state / "sidecar.db")) as database, database:
        request, course = map(json.loads, database.execute("SELECT request, course FROM runs").fetchone())
        for record in (request, request["layers"][-1], request["lanes"][0], course, course["state"]):
            record["fromALaterRelease"] = 1
        database.execute(
            "UPDATE runs SET request = ?, course = ?",
            [json.dumps(each).encode() for each in (request, course)],
        )
    runs.sidecar.start()
    runs.baro.release("S3")
    assert runs.outcome(run_id)["classification"] == "succeeded"
    assert not list(runs.sidecar.state.glob("*damaged*"))
