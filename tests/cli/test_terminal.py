"""The live display and Ctrl-C, in a real pseudo-terminal."""

import re

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.terminal import Terminal

HOSTILE = "[red]x[/bold] \x1b]0;pwned\x07\x1b[2J\x9b31m\u202e {{y}} <b>"


def test_run_draws_phases_and_stories_and_ctrl_c_cancels(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    with Terminal(["run", "Go", "--command", runs.baro.command], runs.sidecar.env, runs.repo) as terminal:
        for text in ("✓ planning", "▸ executing", "2/3 stories", "━", "▸ S3"):
            terminal.expect(text)
        terminal.press_ctrl_c()
        assert terminal.exit_code() == 130
        assert "was cancelled" in terminal.output
    assert not runs.baro.survivors()


def test_the_live_view_shows_a_hold_the_lane_the_setup_and_the_check(runs, tmp_path):
    gates = {name: tmp_path / name for name in ("setup", "check")}
    runs.call("queue.pause")
    run_id = runs.queue(**{name: f"until [ -e {gate} ]; do sleep 0.05; done" for name, gate in gates.items()})
    with Terminal(["follow", run_id], runs.sidecar.env) as terminal:
        terminal.expect("The queue is paused")
        runs.call("queue.resume")
        terminal.expect("Attempt 1, in baro")
        for shown, gate in zip(("▸ setup", "▸ checking"), gates.values(), strict=True):
            terminal.expect(shown)
            gate.touch()
        assert terminal.exit_code() == 0


def test_ctrl_c_in_follow_only_stops_watching(runs):
    runs.baro.script(Scenario(hold=["S3"]))
    run_id = runs.start()
    with Terminal(["follow", run_id], runs.sidecar.env | {"NO_COLOR": "1"}, columns=40) as terminal:
        terminal.expect("▸ S3")
        terminal.press_ctrl_c()
        assert terminal.exit_code() == 130
        assert not re.search(r"\x1b\[(\d+;)*3[0-8]", terminal.output)
        frames = re.sub(r"\x1b\[[0-9;?]*\w", "", terminal.output.partition("^C")[0])
        assert max(map(len, re.split(r"[\r\n]", frames))) <= 40
    runs.baro.release("S3")
    assert runs.outcome(run_id)["classification"] == "succeeded"


def test_hostile_text_stays_text(runs):
    stories = [Story("S1", HOSTILE, says=HOSTILE, error=HOSTILE)]
    runs.baro.script(Scenario(stories=stories, ending="stories_failed", question=HOSTILE))
    run_id = runs.wait(runs.start(label=HOSTILE, questionTimeoutMs=0))["runId"]
    for args in (
        ["follow", run_id],
        ["show", run_id],
        ["logs", run_id],
        ["logs", run_id, "--json"],
        ["status"],
    ):
        with Terminal(args, runs.sidecar.env, columns=200) as terminal:
            assert terminal.exit_code() == 0
            assert "[red]x[/bold]" in terminal.output
            assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", terminal.output)


def test_a_question_is_answered_by_typing(runs):
    runs.baro.script(Scenario(question="Support BigInt?"))
    with Terminal(["run", "Go", "--command", runs.baro.command], runs.sidecar.env, runs.repo) as terminal:
        terminal.expect("Your answer: ")
        terminal.type("Yes, and Decimal\n")
        assert terminal.exit_code() == 0
        assert "Support BigInt? Answered: Yes, and Decimal" in terminal.output


def test_status_fits_a_narrow_terminal(runs):
    run_id = runs.wait(runs.start("A goal that is much too long for the line"))["runId"]
    with Terminal(["status"], runs.sidecar.env, columns=40) as terminal:
        assert terminal.exit_code() == 0
        assert f"{run_id}  landed  repo  A goal that…" in terminal.output
