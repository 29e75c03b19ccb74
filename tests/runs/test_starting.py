"""What baro is given, what is refused, and the queue."""

import json
import os
import re
import stat
import subprocess

import pytest

from dsh_sidecar.testing.baro import Echo, Scenario
from tests.support.baros import add_remote, commit_files
from tests.support.repository import git, make_repository
from tests.support.sidecar import RpcError
from tests.support.waiting import until

SECRET = "sk-live-4f9a7c21d8e3b6054a1f"


def test_the_outcome_says_where_the_work_is(runs):
    add_remote(runs.repo)
    run = runs.wait(runs.start(localOnly=False))
    [record] = runs.baro.runs()
    outcome = run["outcome"]
    assert (outcome["classification"], outcome["storiesCompleted"], outcome["branch"]) == (
        "succeeded",
        3,
        record.branch,
    )
    assert outcome["commits"] == int(git(runs.repo, "rev-list", "--count", f"main..{record.branch}")) == 7
    assert f"Branch: {record.branch}" in outcome["text"]
    assert outcome["prUrl"] in outcome["text"]
    assert os.path.isfile(run["baroLogPath"])


def test_work_that_did_not_merge_is_kept_and_named_but_makes_no_branch(runs):
    program = runs.program("""
        os.system('''git checkout -qb baro-recovery/r/S2/1 && echo kept > kept.txt && git add . &&
                     git -c user.name=a -c user.email=a@b commit -q -m one && git checkout -q main''')
    """)
    text = runs.outcome(runs.start(command=program))["text"]
    [ref] = re.findall(r"Unmerged work is kept in: (\S+)", text)
    assert git(runs.repo, "show", f"{ref}:kept.txt") == "kept"
    assert git(runs.repo, "branch", "--format=%(refname:short)") == "main"


def test_goals_that_look_like_arguments_reach_baro_as_goals(runs):
    goals = ["--help", "login", "- add a flag\n- test it", "$(touch pwned) `id` 目标"]
    assert [runs.outcome(runs.start(goal))["classification"] for goal in goals] == ["succeeded"] * 4
    assert [record.goal for record in runs.baro.runs()] == goals


def test_a_flag_that_we_set_and_args_repeats_is_passed_once(runs):
    runs.wait(runs.start("Go", args=["--local-only", "--quick", "--headless", "--cwd", str(runs.repo)]))
    [record] = runs.baro.runs()
    assert record.argv == ["--headless", "--cwd", record.cwd, "--local-only", "--quick", "--", "Go"]


def test_a_long_goal_goes_by_file_where_baro_can_take_one(runs):
    runs.baro.script(Scenario(goal_file=True))
    goal = "é" * 9000
    assert runs.outcome(runs.start(goal))["classification"] == "succeeded"
    assert runs.baro.runs()[0].goal == goal


def test_bad_input_names_its_cause_and_leaves_no_run(runs):
    cases = [
        ({"command": "no-such-baro"}, "COMMAND_NOT_FOUND", "'no-such-baro' was not found on PATH"),
        ({"command": str(runs.repo / "README.md")}, "COMMAND_NOT_FOUND", "not an executable"),
        ({"cwd": "/no/such/place"}, "CWD_INVALID", "no directory /no/such/place"),
        ({"cwd": "repo"}, "CWD_INVALID", "not an absolute path"),
        ({"cwd": "/tmp\0"}, "CWD_INVALID", "no directory"),
        ({"goal": " \n"}, "GOAL_INVALID", "empty"),
        ({"goal": "x" * 8001}, "GOAL_INVALID", "limit here is 8,000"),
        ({"goal": "x" * 300_000}, "GOAL_INVALID", "too long"),
        ({"goal": "red \x1b[31m"}, "GOAL_INVALID", "U+001B at character 5"),
        ({"args": ["--detach"]}, "ARGS_INVALID", "Remove --detach"),
        ({"args": ["--cwd=/"]}, "ARGS_INVALID", "--cwd"),
        ({"env": {"A=B": "c"}}, "ENV_INVALID", "'A'"),
        ({"env": {"BLOB": "a" * 2_000_000}}, "ENV_INVALID", "'BLOB' is over"),
        ({"env": {"KEY": SECRET}, "args": [f"--key={SECRET}"]}, "CREDENTIAL_EXPOSED", "`args`"),
        ({"base": "no-such-branch"}, "BASE_INVALID", "'no-such-branch' is not a commit"),
        ({"lane": "gemini"}, "LANE_NOT_FOUND", "The lanes are: baro"),
        ({"after": "fff"}, "RUN_NOT_FOUND", "'fff'"),
        ({"timeoutMs": -1}, "INVALID_PARAMS", "timeoutMs"),
        ({"localonly": False}, "INVALID_PARAMS", "localonly"),
    ]
    for params, code, words in cases:
        with pytest.raises(RpcError) as refusal:
            runs.start(**params)
        assert refusal.value.code == code
        assert words in refusal.value.message
    assert runs.call("run.list") == {"runs": []}
    assert not list(runs.sidecar.state.glob("runs/*"))


def test_values_as_long_as_linux_allows_are_taken(runs):
    env = {"HEX": "0f" * 65_000, "WORDS": "a-" * 65_000, "LINK": "a://:" + "@" * 130_000 + " b"}
    assert runs.outcome(runs.start(env=env))["classification"] == "succeeded"


def test_a_program_that_cannot_be_executed_ends_with_the_cause(runs, tmp_path):
    program = tmp_path / "broken"
    program.write_text("#!/no/such/node\n")
    program.chmod(0o755)
    outcome = runs.outcome(runs.start(command=str(program)))
    assert outcome["classification"] == "no_result"
    assert f"Cannot start baro: {program}: No such file" in outcome["text"]


def test_baro_gets_the_submitters_environment_less_credentials_and_nothing_from_the_daemon(
    sidecar, repo, baro
):
    sidecar.env |= {"TZ": "Daemon/Zone", "OF_THE_DAEMON": "1"}
    sidecar.start()
    del sidecar.env["TZ"], sidecar.env["OF_THE_DAEMON"]
    submitter = {
        "PATH": f"{baro.folder}:{os.environ['PATH']}",
        "DATABASE_URL": "x",
        "SSH_AUTH_SOCK": "y",
        "WANTED": "z",
    }
    assert sidecar.cli("run", "Go", "--env", "WANTED", cwd=repo, env=submitter).returncode == 0
    env = baro.runs()[0].env
    assert (env["PATH"], env["WANTED"]) == (submitter["PATH"], "z")
    ours = {"BARO_RUN_ID", "PWD", "DSH_SIDECAR_RUN_ID", "DSH_SIDECAR_SLOT"}
    assert set(env) - {"TMPDIR"} == {*sidecar.env, "DATABASE_URL", "WANTED", *ours}


def test_a_credential_that_baro_echoes_is_in_no_file_result_notification_or_argv(runs):
    echoes = [Echo("API_KEY"), Echo("API_KEY", keep=14), Echo("API_KEY", stderr=True), Echo("BARO_MODE")]
    runs.baro.script(Scenario(echo=echoes, ending="no_result", hold=["S1"]))
    watcher = runs.sidecar.connect()
    watcher.call("run.watch")
    run_id = runs.start(env={"API_KEY": SECRET, "BARO_MODE": "parallel"})
    until(lambda: b"BARO_MODE=parallel" in runs.stream(run_id))
    seen = [subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout]
    runs.baro.release("S1")
    seen.append(json.dumps(runs.wait(run_id)))
    while '"finished"' not in seen[-1] or len(seen) == 2:
        seen.append(json.dumps(watcher.read()))
    seen += [file.read_bytes().decode("latin-1") for file in runs.sidecar.state.rglob("*") if file.is_file()]
    assert runs.baro.runs()[0].env["API_KEY"] == SECRET
    assert runs.stream(run_id).count(b"API_KEY=[masked]") == 2
    assert "API_KEY=[masked]" in runs.outcome(run_id)["text"]
    assert [text for text in [*seen, runs.sidecar.log()] if SECRET[:12] in text] == []


def test_our_files_are_private(runs):
    runs.wait(runs.start())
    paths = [
        runs.sidecar.state,
        *runs.sidecar.state.rglob("*"),
        runs.sidecar.socket,
        runs.sidecar.socket.parent,
    ]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_a_repeated_request_id_returns_the_same_run(runs):
    client = runs.sidecar.connect()
    calls = [client.send("run.start", **runs.params(requestId="once")) for _ in range(5)]
    [run_id] = {client.result(call)["runId"] for call in calls}
    runs.wait(run_id)
    assert runs.start(requestId="once") == run_id
    assert len(runs.baro.runs()) == 1


def test_runs_on_one_repository_go_at_once_each_with_its_own_number(runs):
    runs.baro.script(Scenario(hold=["intake"]))
    for _ in range(3):
        runs.start()
    until(lambda: len(runs.baro.reached("intake")) == 3)
    assert len({record.cwd for record in runs.baro.runs()} - {str(runs.repo)}) == 3
    assert {record.env["DSH_SIDECAR_SLOT"] for record in runs.baro.runs()} == {"1", "2", "3"}


def test_queued_runs_take_their_turns_in_order(runs):
    runs.sidecar.configure(maxRuns=1)
    runs.baro.script(Scenario(hold=["intake"]))
    ids = [runs.start(goal) for goal in ("first", "second", "third")]
    assert [runs.get(run_id)["state"] for run_id in ids] == ["running", "queued", "queued"]
    runs.baro.release("intake")
    runs.wait(ids[-1])
    assert [record.goal for record in runs.baro.runs()] == ["first", "second", "third"]


def test_max_runs_and_max_queued_hold(runs, tmp_path):
    runs.sidecar.configure(maxRuns=2, maxQueued=1)
    runs.baro.script(Scenario(hold=["intake"]))
    ids = [runs.start(cwd=str(make_repository(tmp_path / name))) for name in "abc"]
    assert [runs.get(run_id)["state"] for run_id in ids] == ["running", "running", "queued"]
    with pytest.raises(RpcError, match="raise `maxQueued`"):
        runs.start()
    runs.call("run.cancel", runId=ids[0])
    assert runs.get(ids[2])["state"] == "running"


def test_retry_needs_the_credentials_again(runs):
    run_id = runs.start("Again", args=["--quick"], env={"API_KEY": SECRET})
    runs.wait(run_id)
    with pytest.raises(RpcError, match="API_KEY"):
        runs.call("run.retry", runId=run_id)
    again = runs.call("run.retry", runId=run_id, env={"API_KEY": "new-value", "HOME": str(runs.sidecar.home)})
    assert runs.outcome(again["runId"])["classification"] == "succeeded"
    first, second = runs.baro.runs()
    assert (second.argv[3:], second.env["API_KEY"]) == (first.argv[3:], "new-value")


def test_an_environment_larger_than_a_pipe_reaches_baro(runs):
    large = {f"NOTES_{n}": "some words " * 9000 for n in range(3)}
    assert runs.outcome(runs.start(env=large))["classification"] == "succeeded"
    assert large.items() <= runs.baro.runs()[0].env.items()


def test_a_list_of_ignored_files_is_read_however_it_was_saved_or_else_refused(runs):
    commit_files(runs.repo, {".gitignore": "*.local\n"})
    for name in "abc":
        (runs.repo / f"{name}.local").touch()
    check = "test -e a.local -a -e b.local -a ! -e c.local"
    for encoding, ending in (("utf-8-sig", "\r"), ("utf-8", "\r\n"), ("utf-16", "\n")):
        (runs.repo / ".worktreeinclude").write_bytes(f"a.local{ending}b.local".encode(encoding))
        outcome = runs.outcome(runs.queue(check=check))
        assert ("Save it as UTF-8" if encoding == "utf-16" else "passed") in outcome["reason"]
