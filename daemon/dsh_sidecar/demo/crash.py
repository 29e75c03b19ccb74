"""The second scene: the daemon is killed in mid-run, and the run ends while there is none."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

from dsh_sidecar.client.connection import call
from dsh_sidecar.demo.stage import Stage, wait_for
from dsh_sidecar.testing.baro import Scenario, Story

_STORIES = [Story("S1", "Add the multiply helper"), Story("S2", "Add the divide helper", ["S1"])]


def crash_in_mid_run(stage: Stage) -> Iterator[str]:
    """Yields a line as each thing happens."""
    stage.baro.script(Scenario(stories=_STORIES, hold=["S2"]))
    started = call("run.start", {"goal": "Add multiplication and division", **stage.run_params()})
    run = {"runId": started["runId"]}
    wait_for(lambda: call("run.get", run)["progress"]["completed"], "the first story")
    yield "A second run has merged {completed} of its {total} stories.".format_map(
        call("run.get", run)["progress"]
    )

    killed = call("hello")["pid"]
    os.kill(killed, signal.SIGKILL)
    yield f"kill -9 {killed}: the daemon is gone."

    stage.baro.release("S2")
    wait_for(lambda: not stage.baro.survivors(), "baro to finish")
    saved = Path(started["streamPath"]).read_bytes().count(b"\n")
    yield f"baro finishes anyway. Its keeper has saved {saved} events."

    outcome = call("run.wait", run)["outcome"]
    yield (
        f"A new daemon, pid {call('hello')['pid']}, reads them: {outcome['classification']}, "
        f"{outcome['storiesCompleted']} stories, {outcome['commits']} commits."
    )
