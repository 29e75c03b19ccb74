"""The standby brings back a daemon that died with work to do, keeps credentials for it, and then leaves."""

import os
import signal
import socket

import psutil
import pytest

from tests.faults.support import Gated
from tests.support.sidecar import is_alive
from tests.support.waiting import until

KEY = {"API_KEY": "sk-4f9a7c21d8e3b6054a1f"}


def queue_one_behind_another(runs, **params):
    runs.sidecar.configure(maxRuns=1)
    baro = Gated(runs)
    run_ids = [runs.queue(command=baro.command, **params) for _ in range(2)]
    baro.wait_for_start()
    return baro, run_ids


def wait_for_wakings(standby, count):
    """Each time that it wakes, it may start a daemon."""
    process = psutil.Process(standby)
    enough = process.num_ctx_switches().voluntary + count
    until(lambda: process.num_ctx_switches().voluntary >= enough)


def test_a_killed_daemon_comes_back_each_time_and_the_queue_goes_on_with_its_credential(runs):
    baro, run_ids = queue_one_behind_another(runs, env=KEY)
    runs.sidecar.kill(comes_back=True)
    until(runs.sidecar.answers)
    runs.sidecar.kill(comes_back=True)
    baro.release()
    until(lambda: len(baro.starts()) == 2)
    assert baro.starts()[1]["env"].items() >= KEY.items()
    assert [runs.outcome(run_id)["stopReason"] for run_id in run_ids] == ["completed"] * 2
    until(lambda: not runs.sidecar.standby_pids())


def test_a_daemon_killed_with_only_held_work_comes_back_even_after_its_standby_was_killed(runs):
    baro = Gated(runs)
    runs.call("queue.pause")
    run_id = runs.queue(command=baro.command, env=KEY)
    [first] = until(runs.sidecar.standby_pids)
    os.kill(first, signal.SIGKILL)
    until(lambda: set(runs.sidecar.standby_pids()) - {first})
    assert runs.get(run_id)["hold"]["reason"] == "paused"
    runs.sidecar.kill(comes_back=True)
    until(runs.sidecar.answers)
    runs.call("queue.resume")
    assert baro.wait_for_start()["env"].items() >= KEY.items()


def test_with_the_standby_and_the_daemon_both_killed_only_a_credential_is_lost(runs):
    baro, (running, queued) = queue_one_behind_another(runs, env=KEY)
    [standby] = runs.sidecar.standby_pids()
    os.kill(runs.sidecar.pid, signal.SIGSTOP)
    os.kill(standby, signal.SIGKILL)
    runs.sidecar.kill()
    runs.sidecar.start()
    baro.release()
    assert runs.outcome(running)["stopReason"] == "completed"
    assert runs.get(queued)["hold"]["reason"] == "credentials"
    runs.call("queue.resume", env=KEY)
    assert runs.outcome(queued)["stopReason"] == "completed"


@pytest.mark.parametrize(("verb", "env"), [("stop", {}), ("uninstall", KEY)])
def test_nothing_is_left_to_start_a_daemon_that_was_told_to_go(runs, verb, env):
    baro, (_, queued) = queue_one_behind_another(runs, env=env)
    assert queued in runs.sidecar.cli(verb).stdout
    until(lambda: not runs.sidecar.standby_pids())
    assert not runs.sidecar.pid
    assert is_alive(baro.starts()[0]["pid"])


def test_after_stop_a_standby_that_keeps_a_credential_starts_no_daemon(runs):
    queue_one_behind_another(runs, env=KEY)
    [standby] = runs.sidecar.standby_pids()
    runs.sidecar.stop()
    wait_for_wakings(standby, 4)
    assert not runs.sidecar.pid
    assert not (runs.sidecar.state / "daemon.log").exists()


def test_a_service_that_is_slow_to_come_back_is_asked_for_once(runs):
    queue_one_behind_another(runs)
    [standby] = runs.sidecar.standby_pids()
    runs.sidecar.socket.unlink()
    with socket.socket(socket.AF_UNIX) as as_systemd_would:
        as_systemd_would.bind(str(runs.sidecar.socket))
        as_systemd_would.listen()
        runs.sidecar.kill(comes_back=True)
        with as_systemd_would.accept()[0]:
            wait_for_wakings(standby, 2)
            assert len(psutil.Process(standby).children()) == 1
            runs.sidecar.reboot()


def test_each_busy_spell_has_one_standby_and_an_idle_daemon_has_none(runs):
    assert not runs.sidecar.standby_pids()
    for _ in range(2):
        baro = Gated(runs)
        run_id = runs.start(command=baro.command, env=KEY)
        baro.wait_for_start()
        assert len(runs.sidecar.standby_pids()) == 1
        baro.release()
        runs.wait(run_id)
        until(lambda: not runs.sidecar.standby_pids())
