"""The first scene: a goal goes to baro, from real dsh or straight through the socket."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dsh_sidecar.client.connection import call, call_as_written
from dsh_sidecar.demo.stage import Stage, wait_for
from dsh_sidecar.install.launch import own_record
from dsh_sidecar.install.profiles import Profile
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_LIST, RUN_START, RUN_WAIT
from dsh_sidecar.protocol.runs import ListRuns, RunRef
from dsh_sidecar.testing import model
from dsh_sidecar.testing.baro import Scenario, Story

GOAL = "Add addition and subtraction to the calculator, with tests"

_LABEL = "Add arithmetic to the calculator"
_SCENARIO = Scenario(
    pace=0.35,
    stories=[
        Story("S1", "Add the add helper", says="Writing add and its test"),
        Story("S2", "Add the subtract helper", says="Writing subtract and its test"),
        Story("S3", "Export both from the index", ["S1", "S2"], says="Updating the index"),
    ],
)


@dataclass(frozen=True)
class Delegation:
    """`reply` waits for the text that the one who delegated is given."""

    run_id: str
    reply: Callable[[], str]


@contextmanager
def delegate_through_socket(stage: Stage) -> Iterator[Delegation]:
    stage.baro.script(_SCENARIO)
    run_id = call_as_written(RUN_START, {"goal": GOAL, "label": _LABEL, **stage.run_params()}).run_id
    yield Delegation(
        run_id, lambda: outcome.text if (outcome := call(RUN_WAIT, RunRef(run_id)).outcome) else ""
    )


@contextmanager
def delegate_from_dsh(stage: Stage, dsh: str) -> Iterator[Delegation]:
    stage.baro.script(_SCENARIO)
    home, log = stage.root / "dsh", stage.root / "dsh.log"
    Profile(home, "headless").install(own_record())
    prompt = model.script(model.call("baro", description=_LABEL, prompt=GOAL))
    with model.ScriptedModel() as scripted, log.open("wb") as output:
        # The plugin's default command is the `baro` on PATH.
        path = f"{stage.baro.folder}:{os.environ['PATH']}"
        process = subprocess.Popen(
            [dsh, "--profile", "headless", prompt],
            cwd=stage.repository,
            env=os.environ | model.dsh_environment(home, scripted.url) | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

        def tool_results() -> list[str]:
            return scripted.requests[-1].tool_results if scripted.requests else []

        def from_dsh(found: Callable[[], list[str]], what: str) -> str:
            wait_for(lambda: process.poll() is not None or found(), what)
            if not found():
                raise _dsh_failed(dsh, log, tool_results())
            return found()[0]

        run_id = from_dsh(
            lambda: [run.run_id for run in call(RUN_LIST, ListRuns()).runs], "dsh to start a run"
        )
        yield Delegation(run_id, lambda: from_dsh(tool_results, "dsh to tell its model the outcome"))


def _dsh_failed(dsh: str, log: Path, tool_results: list[str]) -> SidecarError:
    said = "\n".join([*tool_results, log.read_text(errors="replace")]).strip()[-2000:]
    return SidecarError(
        "DEMO_FAILED", f"{dsh} ended early. `dsh-sidecar demo --no-dsh` does without it. It said:\n{said}"
    )
