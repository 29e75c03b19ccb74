"""Whoever happens to start the daemon passes nothing on to it, or to other people's runs."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.faults.support import Gated
from tests.support.runs import Runs
from tests.support.sidecar import CLI, is_alive
from tests.support.waiting import until

REPORT = """
import resource
status = dict(line.split(":\\t") for line in open("/proc/self/status").read().splitlines() if ":\\t" in line)
os.environ["SEEN"] = json.dumps(
    [status["Umask"], os.nice(0), resource.getrlimit(resource.RLIMIT_CPU)[0], int(status["SigBlk"], 16)]
)
"""


def after(setting, *args):
    """A command line that is run from a process with that `setting`."""
    source = f"import os, resource, signal, sys; {setting}; os.execv(sys.argv[1], sys.argv[1:])"
    return [sys.executable, "-c", source, *CLI, *map(str, args)]


@pytest.mark.parametrize(
    "setting",
    [
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
        "[signal.signal(number, signal.SIG_IGN) for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT)]",
        "os.umask(0o777); resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))",
        "os.umask(0); resource.setrlimit(resource.RLIMIT_CPU, (60, -1)); os.nice(5 * (not os.geteuid()))",
    ],
    ids=["blocked signals", "ignored signals", "no files", "a lax and lowly shell"],
)
def test_a_run_and_the_daemon_are_unharmed_by_what_started_the_daemon(sidecar, repo, setting):
    started = subprocess.run(after(setting, "start"), env=sidecar.env, capture_output=True, text=True)
    assert started.returncode == 0, started.stderr
    runs = Runs(sidecar, repo, None)
    baro = runs.baro = Gated(runs, first=REPORT)
    submit = after(
        "os.umask(0o027); os.nice(1); resource.setrlimit(resource.RLIMIT_CPU, (7000, -1))",
        *("run", "--detach", "--json", "--cwd", repo, "--command", baro.command, "Go"),
    )
    run_id = json.loads(subprocess.run(submit, env=sidecar.env, capture_output=True).stdout)["runId"]
    assert json.loads(baro.wait_for_start()["env"]["SEEN"]) == ["0027", os.nice(0) + 1, 7000, 0]
    baro.release()
    assert runs.outcome(run_id)["stopReason"] == "completed"
    assert not [path for path in sidecar.state.glob("*") if path.stat().st_mode & 0o077]
    sidecar.stop()


@pytest.mark.parametrize("ending", ["done", "cancel", "a killed keeper"])
def test_a_daemon_that_an_agent_started_outlives_that_agents_run(runs, ending):
    runs.sidecar.configure(maxRuns=1)
    status = f"subprocess.run({[*CLI, 'status']}, env={runs.sidecar.env}, stdout=subprocess.DEVNULL)"
    finish = runs.repo.parent / "finish"
    wait = f"while not os.path.exists({str(finish)!r}): time.sleep(0.02)"
    agent, other = Gated(runs, then=f"{status}\n{wait}\nemit(**DONE)"), Gated(runs)
    first, second = runs.start(command=agent.command), runs.start(command=other.command)
    agent.wait_for_start()
    runs.sidecar.stop()
    runs.sidecar.configure(maxRuns=2)
    agent.release()
    daemon = until(runs.sidecar.answers)["pid"]
    pid = other.wait_for_start()["pid"]
    if ending == "done":
        finish.touch()
    elif ending == "cancel":
        runs.call("run.cancel", runId=first)
    else:
        psutil.Process(runs.sidecar.keeper_pid(first)).kill()
    runs.wait(first)
    assert (is_alive(agent.starts()[0]["pid"]), is_alive(pid), runs.sidecar.pid) == (False, True, daemon)
    other.release()
    assert runs.outcome(second)["stopReason"] == "completed"
