"""Questions, messages, warnings and the notify command."""

import json

import pytest

from dsh_sidecar.testing.baro import Scenario
from tests.support.sidecar import RpcError
from tests.support.waiting import until


def waiting(runs, **params):
    runs.baro.script(Scenario(question="Support BigInt?"))
    run_id = runs.start(**params)
    assert "Support BigInt?" in runs.until(run_id, lambda run: run["state"] == "waiting")["question"]["text"]
    return run_id


def test_an_answer_reaches_baro_and_the_result_tells_of_it(runs):
    run_id = waiting(runs)
    assert runs.call("run.answer", runId=run_id, text="Yes\nplease")["question"] is None
    assert "Support BigInt? Answered: Yes please" in runs.outcome(run_id)["text"]
    assert [json.loads(text)["text"] for text in runs.baro.runs()[0].stdin] == ["Yes\nplease"]


def test_a_question_survives_a_daemon_restart(runs):
    run_id = waiting(runs)
    runs.sidecar.kill()
    runs.sidecar.start()
    runs.call("run.answer", runId=run_id, text="Yes")
    assert runs.outcome(run_id)["classification"] == "succeeded"


@pytest.mark.parametrize("timeout", [0, 300])
def test_an_unanswered_question_is_left_to_baro(runs, timeout):
    runs.baro.script(Scenario(question="Support BigInt?"))
    outcome = runs.outcome(runs.start(questionTimeoutMs=timeout))
    assert outcome["classification"] == "succeeded"
    assert "Support BigInt? Nobody answered, so baro decided." in outcome["text"]


def test_a_baro_that_keeps_asking_finds_its_stdin_closed(runs):
    program = runs.program("""
        for asked in range(1, 99):
            emit(type="conversation_needs_input", session_id="s", after_request_id=str(asked))
            if not sys.stdin.readline():
                sys.exit(f"gave up at question {asked}")
    """)
    assert "gave up at question 3" in runs.outcome(runs.start(command=program, questionTimeoutMs=0))["text"]


def test_a_message_reaches_only_a_running_story(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    runs.until(
        run_id, lambda run: [story["state"] for story in run["stories"]] == ["merged", "merged", "running"]
    )
    with pytest.raises(RpcError, match="Running now: S3"):
        runs.call("run.send", runId=run_id, storyId="S1", text="Late")
    with pytest.raises(RpcError, match="not waiting for an answer"):
        runs.call("run.answer", runId=run_id, text="Yes")
    runs.call("run.send", runId=run_id, storyId="S3", text="Use tabs")
    runs.until(run_id, lambda run: "Use tabs" in run["activity"])


def test_a_stall_is_warned_of_until_baro_speaks_again(runs):
    runs.sidecar.configure(stallWarningMs=300)
    runs.baro.script(Scenario(hold=["architect"]))
    run_id = runs.start()
    runs.until(run_id, lambda run: [warning["code"] for warning in run["warnings"]] == ["stalled"])
    runs.baro.release("architect")
    assert runs.wait(run_id)["warnings"] == []


def test_the_start_says_which_uncommitted_changes_it_leaves_out(runs):
    (runs.repo / "notes.txt").write_text("mine")
    run = runs.call("run.start", **runs.params())
    assert [warning["code"] for warning in run["warnings"]] == ["dirty_tree"]
    assert "leaves out your 1 uncommitted change" in runs.outcome(run["runId"])["text"]


def test_the_notify_command_gets_the_facts_as_data(runs, tmp_path):
    script = 'cat > "$0/$DSH_SIDECAR_EVENT.json"; printf %s "$DSH_SIDECAR_LABEL" > "$0/$DSH_SIDECAR_EVENT"'
    runs.sidecar.configure(notify=["sh", "-c", script, str(tmp_path)])
    label = f"$(touch {tmp_path.name}) `id` '; exit"
    run_id = waiting(runs, label=label)
    runs.call("run.answer", runId=run_id, text="Yes")
    for event in ("question", "finished"):
        until(lambda file=tmp_path / event: file.exists() and file.read_text() == label)
        assert json.loads((tmp_path / f"{event}.json").read_text())["run"]["runId"] == run_id


def test_a_notify_command_that_cannot_start_is_only_logged(runs):
    runs.sidecar.configure(notify=["notify\0send"])
    runs.wait(runs.start())
    until(lambda: "notify.failed" in runs.sidecar.log())
    assert runs.sidecar.answers()
