"""The verbs for runs, in a pipe."""

import json
import re
import shlex
import signal
import subprocess
import sys

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.repository import git
from tests.support.sidecar import CLI
from tests.support.waiting import until


def run(runs, *args, **options):
    return runs.sidecar.cli("run", "--command", runs.baro.command, *args, cwd=runs.repo, **options)


@pytest.mark.parametrize(
    ("ending", "code"), [("succeeded", 0), ("contract_open", 0), ("goal_rejected", 1), ("token_ceiling", 3)]
)
def test_run_and_wait_exit_as_the_outcome_says(runs, ending, code):
    runs.baro.script(Scenario(ending=ending))
    result = run(runs, "Go", "--json")
    finished = json.loads(result.stdout)
    assert (result.returncode, finished["outcome"]["classification"]) == (code, ending)
    assert runs.sidecar.cli("wait", finished["runId"][:5]).returncode == code


def test_in_a_pipe_run_prints_plain_lines(runs):
    output = run(runs, "- a markdown\n- list").stdout
    assert runs.baro.runs()[0].goal == "- a markdown\n- list"
    assert output.index("S1 started") < output.index("S3 merged") < output.index("baro succeeded.")
    assert "\x1b" not in output


def test_ctrl_c_cancels_even_when_it_has_killed_the_pipes_reader(runs):
    """As in `dsh-sidecar run GOAL 2>&1 | tee log`."""
    runs.baro.script(Scenario(hold=["intake"]))
    command = [*CLI, "run", "Go", "--json", "--command", runs.baro.command]
    with subprocess.Popen(
        command, cwd=runs.repo, env=runs.sidecar.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        until(lambda: runs.baro.reached("intake"))
        process.stdout.close()
        process.send_signal(signal.SIGINT)
    [cancelled] = runs.call("run.list")["runs"]
    assert (cancelled["state"], runs.baro.survivors()) == ("finished", [])


def test_follow_prints_the_final_state_once(runs):
    finished = runs.wait(runs.start())
    assert json.loads(runs.sidecar.cli("follow", finished["runId"], "--json").stdout) == finished


def test_a_deleted_current_directory_is_named(sidecar, tmp_path):
    for args in (["run", "Go"], ["status", "--cwd", "."]):
        command = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh", *CLI, *args]
        result = subprocess.run(command, cwd=tmp_path, env=sidecar.env, capture_output=True, text=True)
        assert (result.returncode, "current directory was deleted" in result.stderr) == (2, True)


def test_an_ascii_locale_does_not_garble_the_goal(runs):
    assert (
        run(
            runs, "Añadir 导出", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        ).returncode
        == 0
    )
    assert runs.baro.runs()[0].goal == "Añadir 导出"


def test_a_goal_file_saved_on_windows_gives_the_clean_goal(runs, tmp_path):
    (tmp_path / "goal.md").write_bytes("\ufeffAdd é\r\n\r\n- and test\r\n".encode())
    run(runs, "--goal-file", tmp_path / "goal.md")
    run(runs, "--goal-file", "-", input="Add é\n\n- and test\n")
    assert [record.goal for record in runs.baro.runs()] == ["Add é\n\n- and test"] * 2


def test_a_detached_run_can_be_listed_shown_steered_cancelled_and_retried(runs):
    cli = runs.sidecar.cli
    runs.baro.script(Scenario(question="Support BigInt?", hold=["S1"]))
    run_id = run(runs, "Add helpers", "--detach").stdout.strip()
    runs.until(run_id, lambda run: run["question"])
    assert f"dsh-sidecar answer {run_id}" in cli("status").stdout
    assert cli("answer", run_id, "Yes").returncode == 0
    runs.until(run_id, lambda run: run["progress"]["completed"])
    assert f"{run_id}  executing 1/3" in cli("status").stdout
    assert "(pending: waits on S1)" in cli("show", run_id).stdout
    assert cli("send", run_id, "S1", "Use tabs").returncode == 0
    runs.until(run_id, lambda run: "Use tabs" in run["activity"])
    assert "Use tabs" in cli("logs", run_id).stdout
    assert "was cancelled" in cli("cancel", run_id).stdout
    assert cli("wait", run_id).returncode == 130
    assert cli("logs", run_id, "--json", text=False).stdout == runs.stream(run_id)
    assert json.loads(cli("status", "--json").stdout)["runs"] == [
        json.loads(cli("show", run_id, "--json").stdout)
    ]
    runs.baro.script(Scenario())
    assert cli("retry", run_id).returncode == 0


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run"], "GOAL or --goal-file"),
        (["run", "Go", "--command", "no-such-baro"], "Install baro"),
        (["run", "Go", "--cwd", "/no/such"], "no directory /no/such"),
        (["run", "Go", "--timeout", "30"], "Give a unit"),
        (["run", "Go", "--max-cost", "nan"], "finite number"),
        (["run", "Go", "--env", "UNSET_NAME"], "UNSET_NAME is not set"),
        (["run", "--goal-file", "/no/such"], "Cannot read /no/such"),
        (["run", "Go", "--max-cost", "0"], "Invalid value for `maxCostUsd`"),
        (["retry"], "either runs or --failed"),
        (["status", "--since", "2026-13-01"], "is not a time"),
        (["show", "ffff"], "There is no run 'ffff'"),
    ],
)
def test_a_usage_error_exits_2_and_names_its_cause(sidecar, repo, args, words):
    result = sidecar.cli(*args, cwd=repo)
    assert result.returncode == 2
    assert words in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["show", "ffff"], "RUN_NOT_FOUND"),
        (["run", "Go", "--lane", "nope"], "LANE_NOT_FOUND"),
        (["run", "Go", "--timeout", "30"], "INVALID_USAGE"),
        (["land"], "INVALID_USAGE"),
        (["lnad", "ffff"], "INVALID_USAGE"),
    ],
)
def test_under_json_an_error_is_json_with_its_code(shared_sidecar, repo, args, code):
    result = shared_sidecar.cli(*args, "--json", cwd=repo)
    assert (result.returncode, json.loads(result.stdout)["error"]["code"], result.stderr) == (2, code, "")


@pytest.mark.parametrize(("redirection", "code"), [(">&-", 0), ("<&- >&- 2>&-", 0), (">/dev/full", 1)])
def test_output_with_nowhere_to_go_costs_no_run_and_gives_no_traceback(runs, redirection, code):
    runs.baro.script(Scenario(stories=[Story("S1", "Do it")]))
    command = [
        "sh",
        "-c",
        f'exec "$@" {redirection}',
        "sh",
        *CLI,
        "run",
        "Go",
        "--command",
        runs.baro.command,
    ]
    result = subprocess.run(command, cwd=runs.repo, env=runs.sidecar.env, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False)
    assert runs.wait(runs.call("run.list")["runs"][0]["runId"])["review"] == "landed"


def test_the_options_of_run_reach_the_run(runs, cli):
    runs.baro.script(Scenario(stories=[Story("S1", "Do it")]))
    (runs.repo / "draft").touch()
    options = ["--base", "working", "--land", "never", "--pass-env", "MY_*", "--max-attempts", "1"]
    commands = ["--setup", "test -e draft", "--check", "ls story-*"]

    first = cli.json("run", "One", *options, *commands, env={"MY_TOKEN": "t0ken-of-mine"})
    second = cli.json("run", "Two", "--after", first["runId"], "--land", "never")

    assert (first["base"]["isSnapshot"], first["review"]) == (True, "pending")
    assert "`ls story-*` passed" in first["outcome"]["reason"]
    assert runs.baro.runs()[0].env["MY_TOKEN"] == "t0ken-of-mine"
    assert second["base"]["commit"] == git(runs.repo, "rev-parse", first["outcome"]["branch"])


def test_without_push_the_config_decides_whether_a_run_is_local(runs, cli):
    runs.sidecar.configure(localOnly=False)
    runs.baro.script(Scenario(ending="planning_failed"))
    cli("run", "Go", code=1)
    assert "--local-only" not in runs.baro.runs()[0].argv


def test_the_answer_that_status_offers_reaches_only_its_own_question(runs, cli):
    runs.baro.script(Scenario(question="Support BigInt?", hold=["S1"]))
    run_id = runs.start()
    runs.until(run_id, lambda run: run["question"])
    offered = shlex.split(re.search("dsh-sidecar (answer .*)", cli("status").stdout)[1])

    assert (
        "not waiting for that question" in cli("answer", run_id, "--question", "earlier", "No", code=1).stderr
    )
    assert "Support BigInt?" in cli(*offered[:-1], "Yes").stdout


def test_a_daemon_from_before_an_upgrade_is_named_as_the_cause(sidecar):
    older = """if True:
        import runpy
        from dsh_sidecar.server import run_methods
        served = run_methods.endpoints
        run_methods.endpoints = lambda *given: [each for each in served(*given) if each.method.name != "usage.get"]
        runpy.run_module("dsh_sidecar.server", run_name="__main__")
    """
    sidecar.spawn([sys.executable, "-c", older])
    until(sidecar.answers)
    assert "older than this command" in sidecar.cli("usage").stderr
