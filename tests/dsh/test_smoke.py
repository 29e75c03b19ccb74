"""The smoke test for people who have a real model. CI runs the same steps against the scripted one."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

from dsh_sidecar import paths
from dsh_sidecar.testing.model import call, script
from tests.support.dsh import NEWEST, OLDEST, PATIENCE_S, on
from tests.support.sidecar import CLI


def smoke(dsh_bin, profile, version, env, state, workspace, hint=lambda task: ""):
    def run(*command):
        done = subprocess.run(
            command, env=env, cwd=workspace, capture_output=True, text=True, timeout=PATIENCE_S
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert version in run(dsh_bin, "--version")
    run(*CLI, "setup", "--profile", profile, "--no-service")
    assert "dsh-sidecar" in run(dsh_bin, "--profile", profile, "--dump-config")

    task = {"taskId": f"smoke-{uuid.uuid4().hex[:8]}", "requirements": [{"name": "general"}]}
    request = (
        f"Call sage_route_task exactly once, with the task {task}, and say which mode it chose. {hint(task)}"
    )
    answer = run(dsh_bin, "--profile", profile, request)

    [journal] = state.rglob("journal.jsonl")
    assert sum(task["taskId"] in line for line in journal.read_text().splitlines()) == 1, answer


@pytest.mark.skipif(
    os.environ.get("SAGE_LLM_SMOKE") != "1", reason="calls a real model; set SAGE_LLM_SMOKE=1"
)
def test_a_real_model_routes_a_task(tmp_path):
    """Installs the plugin in your own dsh profile, and leaves it there."""
    names = "SAGE_DSH_BIN", "SAGE_DSH_PROFILE", "SAGE_DSH_VERSION"
    assert all(map(os.environ.get, names)), f"set {', '.join(names)}"
    smoke(*map(os.environ.get, names), dict(os.environ), Path(paths.state_dir()), tmp_path)


@on(OLDEST, NEWEST)
def test_the_scripted_model_passes_the_smoke_test(dsh):
    def hint(task):
        return script(call("sage_route_task", task=task))

    smoke(dsh.runtime.dsh, "headless", dsh.version, dsh.env, dsh.sidecar.state, dsh.workspace, hint)
