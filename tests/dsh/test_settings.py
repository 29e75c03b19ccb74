"""The panel's document in the settings file of dsh 0.1."""

import time

from dsh_sidecar.testing.baro import Scenario, Story
from dsh_sidecar.testing.model import call
from tests.dsh.live import LiveDsh
from tests.support.dsh import OLDEST, PATIENCE_S, on
from tests.support.runs import Runs
from tests.support.waiting import until

LEFT_BY_BARO_DSH = """\
# The user's own comment.
baro-dsh:
  runs:
    old: {status: running, label: stale}
"""


@on(OLDEST)
def test_chatty_runs_cost_one_write_a_second_and_finished_ones_are_pruned(dsh, baro):
    settings = dsh.home / "settings.yaml"
    settings.write_text(LEFT_BY_BARO_DSH)
    dsh.sidecar.configure(maxRuns=10)
    baro.script(Scenario(hold=["S1"], chatter=20), when={"quick": Scenario(stories=[Story("Q", "Quick")])})
    live = LiveDsh(dsh)
    until(lambda: dsh.stored_panel().get("daemon", {}).get("state") == "up")
    assert dsh.stored_panel()["runs"] == []

    runs = Runs(dsh.sidecar, dsh.workspace, baro)
    waiting = [runs.queue("quick") for _ in range(50)]
    assert {runs.wait(run_id)["review"] for run_id in waiting} == {"pending"}
    earlier = len(live.order("settingsWrites"))
    began = time.monotonic()
    run_ids = [runs.queue("chatty") for _ in range(10)]
    until(lambda: len(baro.reached("S1")) == 10)
    busy = len(live.order("settingsWrites"))
    writes = until(lambda: len(seen := live.order("settingsWrites")) >= busy + 6 and seen)
    elapsed = time.monotonic() - began

    # A write for each run that changed would make ten times as many.
    assert len(writes) - earlier <= elapsed + 1

    assert sum(run_id in settings.read_text() for run_id in waiting) == 5
    assert dsh.stored_panel()["inbox"]["toReview"] == 50

    baro.release("S1")
    newest = sorted(map(runs.wait, run_ids), key=lambda run: run["finishedAt"])[-1]
    until(lambda: [run["state"] for run in dsh.stored_panel()["runs"]] == ["finished"] * 5)
    assert newest["runId"] in settings.read_text()
    assert sum(run_id in settings.read_text() for run_id in waiting + run_ids) == 5
    assert settings.read_text().startswith("# The user's own comment.")

    dsh.sidecar.stop()
    until(lambda: dsh.stored_panel()["daemon"]["state"] == "down")
    assert dsh.sidecar.pid is None
    dsh.sidecar.start()
    until(lambda: dsh.stored_panel()["daemon"]["state"] == "up")


@on(OLDEST)
def test_a_settings_file_that_cannot_be_written_costs_no_run(dsh, baro):
    (dsh.home / "settings.yaml.lock").touch()
    baro.script(Scenario(hold=["S1"]))
    live = LiveDsh(dsh, command=baro.command)

    turn = live.begin("a", call("baro", prompt="Add the helpers"))
    until(lambda: "The panel's state was not saved" in live.stderr)
    baro.release("S1")

    assert turn.result(PATIENCE_S)[0].startswith("baro succeeded")
