"""A run's environment through the daemon, and that no credential is left anywhere."""

import contextlib
import json

import psutil
import pytest

from dsh_sidecar.testing.baro import Echo, Scenario, Story
from tests.support.baros import add_remote, commit_files, on_baros
from tests.support.sidecar import RpcError
from tests.support.waiting import until

ONE = [Story("S1", "Add one")]
KEY = "9fK2x7Qx81LmZp04TtYv"
TOKEN = "ghp_" + "16C7e42F292c6912E77" * 2
NEEDS = """\
for (const name of %s)
  if (!process.env[name]) { console.error(name + " is not set"); process.exit(1) }
"""


def assert_nowhere(secret, runs, *replies):
    assert secret not in json.dumps(replies) + runs.sidecar.log()
    for process in psutil.Process(runs.sidecar.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            assert secret not in str(process.as_dict(["cmdline"]))
    files = [path for path in runs.sidecar.state.rglob("*") if path.is_file()]
    assert [path for path in files if secret.encode() in path.read_bytes()] == []


def from_a_shell(runs, env, *args):
    done = runs.sidecar.cli("run", "--json", "--command", runs.baro.command, *args, env=env, cwd=runs.repo)
    return json.loads(done.stdout)


@on_baros("0.91", "real")
def test_tests_that_pass_in_the_shell_pass_in_a_run_unless_they_need_a_credential(any_runs):
    runs, shell = (
        any_runs,
        {"DATABASE_URL": "postgres://app@db/shop", "JAVA_HOME": "/opt/jdk", "SHOP_KEY": KEY},
    )
    commit_files(runs.repo, {"test.js": NEEDS % json.dumps(list(shell))})
    runs.baro.script(Scenario(stories=ONE))
    failed = from_a_shell(runs, shell, "Add one")
    assert (failed["outcome"]["nextAction"], failed["withheldEnv"]) == ("pass_credentials", ["SHOP_KEY"])
    assert "SHOP_KEY" in failed["outcome"]["nextStep"]
    assert "passEnv" in failed["outcome"]["nextStep"]

    runs.sidecar.configure(passEnv=["SHOP_*"])
    passed = from_a_shell(runs, shell, "Add one")
    assert passed["outcome"]["classification"] == "succeeded"
    assert_nowhere(KEY, runs, failed, passed)


def test_a_goal_in_which_the_shell_expanded_a_withheld_password_is_refused(runs):
    refused = from_a_shell(runs, {"DB_PASSWORD": "Tr0ub4dor&3"}, "Log in with Tr0ub4dor&3")
    assert "CREDENTIAL_EXPOSED" in json.dumps(refused)
    assert_nowhere("Tr0ub4dor", runs, refused)


def test_a_goal_may_name_a_toolchain_but_not_hold_a_token(runs):
    runs.baro.script(Scenario(stories=ONE))
    run_id = runs.start("Move to nightly-2026-11-01", env={"RUSTUP_TOOLCHAIN": "nightly-2026-11-01"})
    with pytest.raises(RpcError, match="holds a credential"):
        runs.start(f"Push with {TOKEN}")
    with pytest.raises(RpcError, match="holds a credential"):
        runs.call("run.revise", runId=runs.wait(run_id)["runId"], text=f"Push with {TOKEN}")
    assert_nowhere(TOKEN, runs)


@on_baros("0.91", "real")
def test_passwords_that_are_baros_own_words_change_nothing(any_runs):
    runs = any_runs
    add_remote(runs.repo)
    runs.baro.script(Scenario(stories=ONE, question="Which one?", ending="contract_open"))
    words = ["sessionid", "session", "request", "open", "test", "github", "acme", "baro", "token_secret"]
    run_id = runs.start(env={f"PASSWORD_{n}": word for n, word in enumerate(words)}, localOnly=False)
    runs.until(run_id, lambda run: run["question"])
    runs.call("run.answer", runId=run_id, text="The first")
    result = runs.outcome(run_id)
    assert (result["classification"], result["prUrl"]) == ("contract_open", Scenario().pr_url)
    assert result["branch"].startswith("baro/")


def test_a_key_typed_as_an_answer_or_a_message_is_kept_nowhere(runs):
    runs.baro.script(Scenario(stories=ONE, question="Which key?", hold=["S1"]))
    watcher = runs.sidecar.connect()
    watcher.call("run.watch")
    run_id = runs.start(env={"SHOP_KEY": KEY})
    runs.until(run_id, lambda run: run["question"])
    replies = [runs.call("run.answer", runId=run_id, text=f"Use {KEY} or {TOKEN}")]
    runs.until(run_id, lambda run: [story["state"] for story in run["stories"]] == ["running"])
    until(lambda: runs.baro.reached("S1"))
    replies.append(runs.call("run.send", runId=run_id, storyId="S1", text=f"Or {KEY} and {TOKEN}"))
    runs.until(run_id, lambda run: b"Or [masked] and [masked]" in runs.stream(run_id))
    assert_nowhere(KEY, runs, replies)
    runs.baro.release("S1")
    replies.append(watcher.call("run.wait", runId=run_id))
    assert "Answered: Use [masked] or [masked]" in replies[-1]["outcome"]["text"]
    for secret in (KEY, TOKEN):
        assert_nowhere(secret, runs, replies, watcher.notifications)


def test_a_credential_inside_flags_or_behind_a_slash_is_masked(runs):
    env = {"CURL_FLAGS": f"--oauth2-bearer {KEY}", "SIGNING": f"/{KEY[::-1]}+w=="}
    runs.baro.script(Scenario(stories=ONE, echo=[Echo("CURL_FLAGS"), Echo("SIGNING", stderr=True)]))
    run = runs.wait(runs.start(env=env))
    assert b"--oauth2-bearer [masked]" in runs.stream(run["runId"])
    for secret in (KEY, KEY[::-1]):
        assert_nowhere(secret, runs, run)


@on_baros("0.91", "real")
def test_a_token_that_the_run_was_never_given_is_kept_nowhere(any_runs, tmp_path):
    runs, file = any_runs, tmp_path / "token"
    file.write_text(TOKEN)
    commit_files(
        runs.repo,
        {"test.js": f'console.error(require("fs").readFileSync("{file}", "utf8")); process.exit(1)'},
    )
    runs.baro.script(Scenario(stories=[Story("S1", "Add one", shell=f"cat {file}")]))
    run = runs.wait(runs.start(setup=f"cat {file}"))
    assert run["outcome"]["reason"].count("[masked]") == 1
    assert_nowhere(TOKEN[:12], runs, run)


def test_what_a_failed_check_prints_is_masked(runs):
    runs.baro.script(Scenario(stories=ONE))
    run = runs.wait(runs.start(env={"SHOP_KEY": KEY}, check='echo "it is $SHOP_KEY"; exit 1'))
    assert "it is [masked]" in run["outcome"]["text"]
    assert_nowhere(KEY, runs, run)
