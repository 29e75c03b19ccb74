"""The second scene: the daemon is killed in mid-run, and the run ends while there is none."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

from dsh_sidecar.client.connection import call, call_as_written
from dsh_sidecar.demo.stage import Stage, wait_for
from dsh_sidecar.protocol.methods import HELLO, RUN_GET, RUN_START, RUN_WAIT
from dsh_sidecar.protocol.rpc import Empty
from dsh_sidecar.protocol.runs import RunRef
from dsh_sidecar.testing.baro import Scenario, Story

_STORIES = [Story("S1", "Add the multiply helper"), Story("S2", "Add the divide helper", ["S1"])]


def crash_in_mid_run(stage: Stage) -> Iterator[str]:
    """Yields a line as each thing happens."""
    stage.baro.script(Scenario(stories=_STORIES, hold=["S2"]))
    started = call_as_written(RUN_START, {"goal": "Add multiplication and division", **stage.run_params()})
    run = RunRef(started.run_id)
    wait_for(lambda: call(RUN_GET, run).progress.completed, "the first story")
    progress = call(RUN_GET, run).progress
    yield f"A second run has merged {progress.completed} of its {progress.total} stories."

    killed = call(HELLO, Empty()).pid
    os.kill(killed, signal.SIGKILL)
    yield f"kill -9 {killed}: the daemon is gone."

    stage.baro.release("S2")
    wait_for(lambda: not stage.baro.survivors(), "baro to finish")
    saved = Path(started.stream_path).read_bytes().count(b"\n")
    yield f"baro finishes anyway. Its keeper has saved {saved} events."

    outcome = call(RUN_WAIT, run).outcome
    assert outcome
    yield (
        f"A new daemon, pid {call(HELLO, Empty()).pid}, reads them: {outcome.classification}, "
        f"{outcome.stories_completed} stories, {outcome.commits} commits."
    )
