"""One daemon, and how clients find it."""

import json
import re
import shutil
import subprocess

import pytest

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.support.repository import make_repository
from tests.support.sidecar import CLI, is_alive


def started(sidecar, **env):
    return json.loads(sidecar.cli("start", "--json", env=env).stdout)


def test_commands_that_race_to_start_it_get_one_daemon(sidecar):
    racers = [
        subprocess.Popen([*CLI, "start", "--json"], env=sidecar.env, stdout=subprocess.PIPE) for _ in range(5)
    ]
    assert {json.loads(racer.communicate()[0])["pid"] for racer in racers} == {sidecar.pid}


def test_a_second_daemon_is_refused_and_the_first_keeps_its_socket(sidecar):
    sidecar.start()
    second = sidecar.cli("serve")
    assert (second.returncode, "already running" in second.stderr) == (1, True)
    assert sidecar.connect().call("hello")["pid"] == sidecar.pid


def test_a_client_without_a_runtime_folder_finds_the_daemon(sidecar):
    assert started(sidecar) == started(sidecar, XDG_RUNTIME_DIR="")


def test_a_deleted_socket_comes_back(sidecar):
    first = started(sidecar)
    shutil.rmtree(sidecar.root / "run")
    assert started(sidecar) == first


def test_stop_ends_the_daemon_and_removes_its_socket(sidecar):
    started(sidecar)
    assert "has stopped" in sidecar.cli("stop").stdout
    assert (sidecar.pid, sidecar.socket.exists()) == (None, False)
    assert "not running" in sidecar.cli("stop").stdout


def test_stop_finds_a_daemon_whose_state_folder_was_deleted(sidecar):
    pid = started(sidecar)["pid"]
    shutil.rmtree(sidecar.state)
    sidecar.cli("stop")
    assert not is_alive(pid)


def test_a_socket_path_that_is_too_long_is_named(sidecar):
    assert (
        "is too long" in sidecar.cli("start", env={"XDG_RUNTIME_DIR": f"{sidecar.root}/{'x' * 100}"}).stderr
    )


def test_a_daemon_started_on_demand_keeps_none_of_the_shells_credentials(sidecar):
    pid = started(sidecar, API_KEY="sk-of-the-shell")["pid"]
    with open(f"/proc/{pid}/environ", "rb") as environ:
        assert b"sk-of-the-shell" not in environ.read()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"maxRuns = 0", "maxRuns"),
        (b"max_runs = 2", "maxQueued, maxRuns"),
        (b"[lanes.codex]\narg = []", 'in [lanes."codex"]: Object contains unknown field `arg`'),
        (b'[repos."code/shop"]', "starts with / or ~"),
        (b'land = "Always"', "one of: attended, always, never"),
        (b"maxRuns = ", "config.toml"),
        ("maxRuns = 2".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_config_is_named(sidecar, text, words):
    sidecar.configure()
    sidecar.config_file.write_bytes(text)
    refusal = sidecar.cli("status")
    assert refusal.returncode == 2
    assert words in refusal.stderr


def test_a_config_saved_on_windows_is_read(sidecar, repo, baro):
    sidecar.configure()
    sidecar.config_file.write_bytes(f'\ufeffcommand = "{baro.command}"\r\nargs = ["--quick"]\r\n'.encode())
    assert sidecar.cli("run", "Go", cwd=repo).returncode == 0
    assert "--quick" in baro.runs()[0].argv


def test_paths_with_spaces_and_other_letters_work(sidecar, tmp_path):
    odd = tmp_path / "mes données 目录"
    sidecar.state = odd / "state" / "dsh-sidecar"
    sidecar.env["XDG_STATE_HOME"] = str(sidecar.state.parent)
    with SimulatedBaro(odd / "bin", Scenario()) as baro:
        run = sidecar.cli("run", "Añadir 导出", "--command", baro.command, cwd=make_repository(odd / "repo"))
        assert (run.returncode, baro.runs()[0].goal) == (0, "Añadir 导出")
    assert "6 commits" in run.stdout


def test_supervising_runs_loads_neither_numpy_nor_openssl(runs):
    runs.wait(runs.start())
    with open(f"/proc/{runs.sidecar.pid}/maps") as maps:
        assert not re.search("numpy|/_ssl", maps.read())
