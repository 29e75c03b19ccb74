"""The units as systemd reads them, and the daemon as systemd starts it.

Restarts, KillMode and reboots take a booted systemd: see tests/faults/systemd_guest.
"""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from dsh_sidecar.client.spawning import DAEMON_COMMAND
from dsh_sidecar.install.unit_files import UNITS
from dsh_sidecar.testing.baro import Scenario
from tests.support.runs import Runs
from tests.support.waiting import until

WRITE_UNITS = """
from dsh_sidecar.install.files import replace_text
from dsh_sidecar.install.unit_files import *
for unit in UNITS:
    replace_text(unit_file(unit), unit_text(unit))
"""


def test_systemd_accepts_both_units_and_reads_awkward_paths_as_meant(sidecar, awkward_python, need):
    folder = sidecar.root / "é 5% %t $X"
    state = f'{folder}/"a\\b"'
    env = sidecar.env | {
        "XDG_CONFIG_HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "XDG_STATE_HOME": state,
    }
    subprocess.run([awkward_python, "-c", WRITE_UNITS], env=env, check=True)
    verify = [need("systemd-analyze"), "verify", "--user", "--recursive-errors=no", *UNITS]

    verdict = subprocess.run(verify, env=env, capture_output=True, text=True)
    # At this level it prints each unit as it parsed it.
    parsed = subprocess.run(verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True)

    assert (verdict.returncode, verdict.stdout, verdict.stderr) == (0, "", "")
    assert {
        f"ListenStream: {folder}/dsh-sidecar/daemon.sock".replace("é", r"\303\251"),
        f"Environment: XDG_STATE_HOME={state}",
        f"Environment: XDG_CONFIG_HOME={folder}",
        "SocketMode: 0600",
        "Type: notify",
        "Restart: on-failure",
        "KillMode: process",
        "WatchdogSec: 1min",
    } <= {line.strip() for line in parsed.stdout.splitlines()}


class Manager(ExitStack):
    """systemd-socket-activate holds the socket, and the test holds the other end of NOTIFY_SOCKET."""

    def __init__(self, sidecar, activator):
        super().__init__()
        self.sidecar, self.activator = sidecar, activator

    def listen(self, address=None, **variables):
        address = address or str(self.sidecar.root / "notify")
        self.inbox = self.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.inbox.bind(address.replace("@", "\0"))
        self.inbox.settimeout(60)
        env = self.sidecar.env | {"NOTIFY_SOCKET": address, **variables}
        command = [self.activator, f"--listen={self.sidecar.socket}", *(f"--setenv={name}" for name in env)]
        self.process = self.enter_context(subprocess.Popen([*command, *DAEMON_COMMAND], env=env))
        self.callback(self.process.kill)
        until(lambda: str(self.sidecar.socket) in Path("/proc/net/unix").read_text())

    def activate(self):
        return until(self.connect).call("hello")["pid"]

    def next_message(self):
        return self.inbox.recv(100).decode()

    def connect(self):
        try:
            return self.sidecar.connect()
        except ConnectionRefusedError:  # Bound, and about to listen.
            return None


@pytest.fixture
def manager(sidecar, need):
    with Manager(sidecar, need("systemd-socket-activate")) as manager:
        yield manager


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_first_call_activates_a_daemon_that_reports_ready_then_stopping(sidecar, manager, is_abstract):
    manager.listen(f"@{sidecar.root}" if is_abstract else None)
    assert sidecar.pid is None

    assert manager.activate() == manager.process.pid
    assert manager.next_message() == "READY=1"

    manager.process.terminate()
    assert manager.next_message() == "STOPPING=1"
    assert manager.process.wait() == 0
    assert sidecar.socket.exists(), "the socket is systemd's to remove"


def test_the_watchdog_is_fed_again_and_again(manager):
    manager.listen(WATCHDOG_USEC="100000")
    manager.activate()

    assert [manager.next_message() for _ in range(4)] == ["READY=1", *["WATCHDOG=1"] * 3]


def test_a_watchdog_meant_for_another_process_is_not_fed(manager):
    manager.listen(WATCHDOG_USEC="1000", WATCHDOG_PID=str(os.getpid()))
    manager.activate()
    assert manager.next_message() == "READY=1"

    manager.activate()
    manager.process.terminate()

    assert manager.next_message() == "STOPPING=1"


def test_nothing_of_systemds_reaches_a_child_of_the_daemon(sidecar, manager, repo, baro):
    """A keeper that held the socket would keep it open, with nobody to answer, after the daemon."""
    hook_env = sidecar.root / "hook.env"
    sidecar.configure(notify=["sh", "-c", f"env > {hook_env}.part; mv {hook_env}.part {hook_env}"])
    baro.script(Scenario(hold=["intake"]))
    manager.listen(WATCHDOG_USEC="60000000")
    daemon = manager.activate()
    runs = Runs(sidecar, repo, baro)
    run_id = runs.start()
    until(lambda: baro.reached("intake"))

    listener = os.readlink(f"/proc/{daemon}/fd/3")
    keeper = psutil.Process(sidecar.keeper_pid(run_id))
    assert listener not in [os.path.basename(fd.resolve()) for fd in Path(f"/proc/{keeper.pid}/fd").iterdir()]
    names = [*keeper.environ(), *baro.runs()[0].env]
    baro.release("intake")
    until(hook_env.exists)
    names += hook_env.read_text().splitlines()
    assert [name for name in names if name.startswith(("NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_"))] == []


def test_a_bad_config_is_told_to_the_waiting_client_and_gives_the_status_that_is_not_restarted(
    sidecar, manager
):
    sidecar.configure(maxRuns=0)
    manager.listen()

    assert "config.toml" in until(manager.connect).read()["error"]["message"]

    assert manager.process.wait() == 2
