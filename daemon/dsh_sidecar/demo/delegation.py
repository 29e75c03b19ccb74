"""A goal goes to baro from real dsh, whose model is scripted."""

import os
import subprocess

from dsh_sidecar.demo.stage import Stage, wait_for
from dsh_sidecar.install.launch import own_record
from dsh_sidecar.install.profiles import Profile
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.testing import model
from dsh_sidecar.testing.baro import Scenario, Story

GOAL = "Add gift cards"


def delegate_from_dsh(stage: Stage, dsh: str) -> str:
    """What dsh's model is told."""
    stage.baro.script(Scenario(stories=[Story("S1", GOAL, files={"gift_cards.py": "CARDS = {}\n"})]))
    home, log = stage.root / "dsh", stage.root / "dsh.log"
    Profile(home, "headless").install(own_record())
    prompt = model.script(model.call("baro", description=GOAL, prompt=GOAL))
    with model.ScriptedModel() as scripted, log.open("wb") as output:
        process = subprocess.Popen(
            [dsh, "--profile", "headless", prompt],
            cwd=stage.repository,
            env=os.environ | model.dsh_environment(home, scripted.url),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

        def tool_results() -> list[str]:
            return scripted.requests[-1].tool_results if scripted.requests else []

        wait_for(lambda: process.poll() is not None or tool_results(), "dsh to tell its model the outcome")
        if results := tool_results():
            return results[0]
    said = log.read_text(errors="replace").strip()[-2000:]
    raise SidecarError(
        "DEMO_FAILED", f"{dsh} ended early. `dsh-sidecar demo --no-dsh` does without it. It said:\n{said}"
    )
