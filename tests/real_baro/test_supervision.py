"""A run is delegated, asked, steered, cancelled and outlives its daemon, whichever baro it is."""

import psutil
import pytest

from dsh_sidecar.testing.baro import Scenario
from dsh_sidecar.testing.model import call, echo, script
from tests.real_baro.plans import BREAKING, CHAIN, ONE
from tests.support.baros import on_baros
from tests.support.dsh import OLDEST, Dsh
from tests.support.repository import git
from tests.support.waiting import until


def processes_of(sidecar):
    """Whatever still works in a workspace or a story's worktree, or carries a run's id."""
    ids = [folder.name for folder in sidecar.state.glob("runs/*")]
    found = []
    for process in psutil.process_iter(["cwd", "environ", "cmdline", "status"]):
        marks = f"{process.info['cwd']} {(process.info['environ'] or {}).get('BARO_RUN_ID')}"
        if any(run_id in marks for run_id in ids) and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process.info["cmdline"])
    return found


@on_baros("newer", "real")
def test_dsh_gets_the_work_or_the_failure(sidecar, project, any_baro):
    any_baro.script(Scenario(stories=CHAIN), when={"Break": Scenario(stories=BREAKING)})
    steps = [
        call("baro", description="a goal", prompt=goal) for goal in ("Add the helpers", "Break the code")
    ]
    with Dsh(OLDEST, sidecar, project) as dsh:
        dsh.install("headless", command=any_baro.command)
        done = dsh.headless(script(*steps, echo()))
        passed, failed = dsh.model.requests[-1].tool_results

    assert (done.returncode, done.stderr) == (0, "")
    assert passed.startswith("baro succeeded.\nOutcome: succeeded; 2 of 2 stories merged")
    assert failed.startswith("Error: baro failed: the merged work does not pass verification")
    assert "1 failing: the code is broken" in failed
    first, second = any_baro.runs()
    assert [(project / file).exists() for file in (*first.files, *second.files)] == [True, True, False]
    assert (git(project, "branch", "--show-current"), git(project, "status", "--porcelain")) == ("main", "")


@on_baros("real")
def test_an_answer_and_a_message_reach_the_agents(any_runs, any_baro):
    any_baro.script(Scenario(stories=ONE, question="Should it accept BigInt?", hold=["S1"]))
    # Its value is a word of baro's protocol, which masking must leave alone.
    run_id = any_runs.start(env={"SESSION_COOKIE_NAME": "session_id"})
    question = any_runs.until(run_id, lambda run: run["state"] == "waiting")["question"]
    assert "Should it accept BigInt?" in question["text"]
    any_runs.call("run.answer", runId=run_id, questionId=question["id"], text="Only small numbers")
    until(lambda: any_baro.reached("S1"))
    any_runs.until(run_id, lambda run: [story["state"] for story in run["stories"]] == ["running"])
    any_runs.call("run.send", runId=run_id, storyId="S1", text="Indent with tabs")
    until(lambda: b"Indent with tabs" in any_runs.stream(run_id))
    any_baro.release("S1")

    outcome = any_runs.outcome(run_id)
    heard = "".join(any_baro.runs()[0].heard)
    assert outcome["classification"] == "succeeded"
    assert "Answered: Only small numbers" in outcome["text"]
    assert "Only small numbers" in heard
    assert "Indent with tabs" in heard


@on_baros("0.91", "real")
def test_a_question_that_nobody_answers_is_left_to_baro(any_runs, any_baro):
    any_baro.script(Scenario(stories=ONE, question="Should it accept BigInt?"))
    outcome = any_runs.outcome(any_runs.start(questionTimeoutMs=50))
    assert outcome["classification"] == "succeeded"
    assert "Nobody answered, so baro decided." in outcome["text"]


@on_baros("newer", "real")
@pytest.mark.parametrize(
    ("point", "merged"), [("intake", 0), ("architect", 0), ("planning", 0), ("S2", 1), ("finalizing", 2)]
)
def test_a_cancel_leaves_no_process_and_keeps_what_had_merged(any_runs, any_baro, project, point, merged):
    any_baro.script(Scenario(stories=CHAIN, hold=[point]))
    run_id = any_runs.start()
    until(lambda: any_baro.reached(point))
    assert processes_of(any_runs.sidecar)
    outcome = any_runs.call("run.cancel", runId=run_id)["outcome"]

    assert (outcome["classification"], outcome["storiesCompleted"]) == ("cancelled", merged)
    assert (processes_of(any_runs.sidecar), any_baro.survivors()) == ([], [])
    assert (outcome["filesChanged"], outcome["commits"]) == (merged, 2 * merged)
    assert git(project, "log", "-1", "--format=%s") == "Add a test"
    if point == "S2":
        [kept] = git(
            project, "for-each-ref", "--format=%(refname)", "refs/dsh-sidecar/*/1/uncommitted/**"
        ).split()
        assert "story-s2-" in git(project, "ls-tree", "--name-only", kept)


def test_a_run_ends_while_its_daemon_is_dead(any_runs, any_baro, project):
    any_baro.script(Scenario(stories=CHAIN, hold=["architect", "S2"]))
    run_id = any_runs.start()
    until(lambda: any_baro.reached("architect"))
    any_runs.sidecar.kill()
    any_baro.release("architect")
    until(lambda: any_baro.reached("S2"))
    any_runs.sidecar.start()
    any_runs.until(run_id, lambda run: run["progress"] == {"completed": 1, "total": 2})
    any_runs.sidecar.kill()
    any_baro.release("S2")
    until(lambda: not any_baro.survivors())
    any_runs.sidecar.start()

    run = any_runs.wait(run_id)
    [record] = any_baro.runs()
    assert (run["outcome"]["classification"], run["review"]) == ("succeeded", "landed")
    assert [(project / file).exists() for file in record.files] == [True, True]
