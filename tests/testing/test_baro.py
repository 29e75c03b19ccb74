"""The simulated baro is as awkward as the real one, in the ways that a supervisor must survive."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from dsh_sidecar.testing.baro import Echo, Replay, Scenario, SimulatedBaro
from tests.support.waiting import until


@pytest.fixture
def start(baro, repo, tmp_path):
    def spawn(*argv, **env):
        process = subprocess.Popen(
            [baro.command, *(argv or ["--headless", "--local-only", "--", "Add helpers"])],
            cwd=repo,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(baro.kill)
        return process

    with ExitStack() as stack:
        yield spawn


def finish(process):
    stdout, stderr = process.communicate()
    return [json.loads(line) for line in stdout.splitlines()], stderr.decode()


def tell(process, **command):
    process.stdin.write(json.dumps(command).encode() + b"\n")
    process.stdin.flush()


def test_a_run_commits_each_story_on_a_new_branch(baro, start, repo, tmp_path):
    process = start("--headless", "--", "--help")
    events, _ = finish(process)
    (record,) = baro.runs()
    log = subprocess.check_output(
        ["git", "log", "--no-merges", "--format=%s", record.branch], cwd=repo, text=True
    )
    assert (process.returncode, record.goal, sorted(record.env)) == (0, "--help", ["HOME", "PATH"])
    assert sorted(line[:8] for line in log.splitlines()) == ["Start", "feat(S1)", "feat(S2)", "feat(S3)"]
    assert [event["type"] for event in events[-2:]] == ["story_diff", "done"]
    assert events[-1]["success"] is True
    assert "run_completed" in next(tmp_path.glob(".baro/runs/*.jsonl")).read_text()
    assert not (repo / "baro.lock").exists()
    assert baro.survivors() == []


@pytest.mark.parametrize(
    ("argv", "code"),
    [
        (["--help"], 0),
        (["login", "--headless"], 0),
        (["- a list"], 2),
        (["--local-only", "--local-only", "goal"], 2),
        (["--goal-file", "goal.md"], 2),
        (["--", "é" * 8001], 1),
        (["--", "\x1b[2J"], 1),
    ],
)
def test_some_command_lines_start_no_run(baro, start, argv, code):
    assert (start(*argv).wait(), baro.runs()) == (code, [])


def test_a_goal_file_has_no_cap_where_help_lists_it(baro, start, tmp_path):
    baro.script(Scenario(goal_file=True))
    (tmp_path / "goal.md").write_text("x" * 9000)
    assert b"--goal-file" in start("--help").communicate()[0]
    finish(start("--goal-file", str(tmp_path / "goal.md")))
    assert baro.runs()[0].goal == "x" * 9000


def test_it_starts_from_an_interpreter_with_an_awkward_path(tmp_path, monkeypatch):
    python = tmp_path / 'a $HOME "b" \\c'
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    assert subprocess.check_output([SimulatedBaro(tmp_path).command, "--version"]).startswith(b"baro ")


def test_the_lane_can_choose_the_ending(baro, start):
    baro.script(Scenario(), when={"--llm codex": Scenario(ending="token_ceiling")})
    events, stderr = finish(start("--llm", "codex", "goal"))
    assert (events[-1]["abort_code"], events[-1]["stats"]["stories_skipped"]) == ("token_ceiling", 1)
    assert "Error: collective run stopped with incomplete stories: S3" in stderr


def test_each_variant_takes_its_own_turns(baro, start):
    turns = [Scenario(ending="rate_limited"), Scenario()]
    baro.script(Scenario(ending="failed"), when={("codex", "first"): turns, "codex": turns})
    runs = [("codex", "first"), ("codex", "second"), ("claude", "first"), *[("codex", "first")] * 2]
    ends = [finish(start("--llm", llm, goal))[0][-1] for llm, goal in runs]
    assert [end.get("abort_code", end["success"]) for end in ends] == [
        *["rate_limited"] * 2,
        False,
        True,
        True,
    ]
    assert len({file for record in baro.runs() for file in record.files}) == 13


def test_a_question_waits_for_its_answer_and_a_story_hears_messages(baro, start):
    baro.script(Scenario(question="BigInt too?", hold=["S1"]))
    process = start()
    asked = json.loads(process.stdout.readline())
    ids = {"session_id": asked["session_id"], "after_request_id": asked["request_id"]}
    tell(process, type="conversation_message", text="yes", **{**ids, "after_request_id": "another"})
    until(lambda: baro.runs()[0].stdin)
    assert not baro.reached("architect")
    tell(process, type="conversation_message", text="yes", **ids)
    until(lambda: baro.reached("S1"))
    tell(process, type="agent_message", id="S1", text="use tabs")
    assert any(b"use tabs" in line for line in process.stdout)


def test_the_run_outlives_its_launcher_and_keeps_the_lock(baro, start):
    baro.script(Scenario(hold=["S3"]))
    process = start()
    until(lambda: baro.reached("S3"))
    process.terminate()
    assert "Failed to acquire session lock" in finish(start())[1]
    baro.release("S3")
    assert finish(process)[0][-1]["success"] is True


def test_sigint_cleans_up_but_reports_errors_first(baro, start, repo):
    baro.script(Scenario(hold=["S3"]))
    process = start()
    until(lambda: baro.reached("S3"))
    os.killpg(process.pid, signal.SIGINT)
    events, stderr = finish(process)
    assert [event["type"] for event in events[-3:]] == ["story_error", "recovery_started", "story_start"]
    assert (process.returncode, stderr.splitlines()[-1]) == (-2, "Error: interrupted by Ctrl-C")
    assert not (repo / "baro.lock").exists()
    until(lambda: not baro.survivors())


def test_sigterm_to_the_group_leaves_the_lock_and_orphans(baro, start, repo):
    baro.script(Scenario(hold=["architect"], stubborn=True))
    process = start()
    until(lambda: baro.reached("architect"))
    pids = baro.runs()[0].pids
    os.kill(pids["stubborn"], signal.SIGTERM)
    os.killpg(process.pid, signal.SIGTERM)
    worker, agent, stubborn = orphans = [
        pids[role] for role in ("worker:architect", "agent:architect", "stubborn")
    ]
    until(lambda: set(baro.survivors()) == set(orphans))
    assert (os.getpgid(worker), os.getsid(agent), os.getsid(stubborn)) == (worker, agent, stubborn)
    assert (repo / "baro.lock").read_text() == str(pids["host"])


def test_an_agent_echoes_its_environment(baro, start):
    baro.script(Scenario(echo=[Echo("KEY", keep=4), Echo("KEY", stderr=True)]))
    events, stderr = finish(start("goal", KEY="abcdefgh"))
    assert "KEY=abcd" in [event.get("text") for event in events]
    assert "KEY=abcdefgh" in stderr


@pytest.mark.parametrize("code", [0, 1, -15])
def test_a_recording_is_replayed_byte_for_byte(baro, start, tmp_path, code):
    recording = '{"type":"a\u2028b"}\r\n{"cut'.encode()
    (tmp_path / "stream").write_bytes(recording)
    baro.script(Scenario(replay=Replay(tmp_path / "stream", "why\n", code)))
    process = start()
    assert (*process.communicate(), process.returncode) == (recording, b"why\n", code)
