"""Runs in the guest. As root it logs the user in; as the user it checks one promise after another."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

USER = "zoe"
HOME = "/home/zoë 100%"
ENVIRONMENT = f"{HOME}/tools %h $HOME"
PACKAGES = f"{ENVIRONMENT}/lib/python3.11/site-packages"
SCRIPT = "/opt/inside.py"

PREFIX = "check> "
BOOT_ENDED = "end of this boot's checks"
CUT_POWER = "cutting the power"
FAILED = "FAILED"

SERVICE = "dsh-sidecar.service"
PYTHON = f"{ENVIRONMENT}/bin/python"


def say(message):
    print(PREFIX + message, flush=True)


def output(*command, ok=(0,)):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode in ok, result
    return result.stdout.strip()


def sidecar(*args, ok=(0,)):
    return output(PYTHON, "-m", "dsh_sidecar", *args, ok=ok)


def call(method, **params):
    from dsh_sidecar.client.lifecycle import open_channel

    with open_channel(start=False) as daemon:
        return daemon.call(method, params)


def service(name):
    return output("systemctl", "--user", "show", "--value", "--property", name, SERVICE)


def until(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited five minutes"
        time.sleep(1)
    return value


def serving_pid():
    """The daemon that answers on the socket, which must be the one that systemd runs."""
    pid = call("hello")["pid"]
    assert str(pid) == service("MainPID")
    return pid


def baro(name):
    from dsh_sidecar.testing.baro import Scenario, SimulatedBaro

    return SimulatedBaro(Path(HOME, name, "bin"), Scenario(hold=["S3"], stubborn=True))


def start_run(name):
    """A run that has merged two of its three stories, and waits."""
    repository = Path(HOME, name, "repository")
    output("git", "init", str(repository))
    output("git", "-C", str(repository), "commit", "--allow-empty", "-m", "Start")
    call("run.start", goal=name, label=name, cwd=str(repository), command=baro(name).command)
    until(lambda: (run := run_named(name))["progress"]["completed"] == 2 or run["outcome"])
    assert run_named(name)["state"] == "running", run_named(name)


def run_named(name):
    (run,) = (run for run in call("run.list")["runs"] if run["label"] == name)
    return run


def finish_run(name):
    assert run_named(name)["state"] == "running"
    baro(name).release("S3")
    outcome = call("run.wait", runId=run_named(name)["runId"])["outcome"]
    assert (outcome["classification"], outcome["commits"]) == ("succeeded", 6), outcome
    assert len(baro(name).runs()) == 1
    assert not baro(name).survivors()


@contextmanager
def surviving_run(name):
    """A run and a client that waits for it, both of which must outlast the block."""
    start_run(name)
    command = [PYTHON, "-m", "dsh_sidecar", "follow", run_named(name)["runId"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            follower.stdout.readline()
            yield
            finish_run(name)
            follower.communicate(timeout=300)
            assert follower.returncode == 0
        finally:
            follower.kill()


def survives(name, disturb):
    with surviving_run(name):
        before = serving_pid()
        disturb(before)
        until(lambda: service("MainPID") not in ("0", str(before)) and service("ActiveState") == "active")
        assert serving_pid() != before
    say(f"a run and its follower survive {name}")


def was_interrupted(name):
    outcome = call("run.wait", runId=run_named(name)["runId"])["outcome"]
    assert (outcome["classification"], outcome["storiesCompleted"]) == ("interrupted", 2), outcome
    say(f"{name} gives `interrupted`, with the two stories that had merged")


def default_kill_mode_loses_a_run():
    """The control: without it, the runs might be surviving for some other reason than ours."""
    drop_in = Path(HOME, f".config/systemd/user/{SERVICE}.d/kill.conf")
    drop_in.parent.mkdir()
    drop_in.write_text("[Service]\nKillMode=control-group\n")
    output("systemctl", "--user", "daemon-reload")
    assert findings()["units"] == "failure"
    start_run("control")
    output("systemctl", "--user", "restart", SERVICE)
    outcome = call("run.wait", runId=run_named("control")["runId"])["outcome"]
    assert outcome["stopReason"] != "completed"
    say(f"with the default KillMode, which doctor fails, a restart gives `{outcome['classification']}`")
    shutil.rmtree(drop_in.parent)
    output("systemctl", "--user", "daemon-reload")


def setup_mends(*damage):
    output(*damage)
    assert findings()["units"] == "failure"
    sidecar("setup")
    assert findings()["units"] == "ok"
    serving_pid()


def broken_config_is_named():
    config = Path(HOME, ".config/dsh-sidecar/config.toml")
    config.parent.mkdir(exist_ok=True)
    config.write_text("not = toml = at all\n")
    sidecar("stop")
    sidecar("status", ok=(1, 2))  # This one may only see the service fail.
    for verb in ("status", "setup"):
        done = subprocess.run([PYTHON, "-m", "dsh_sidecar", verb], capture_output=True, text=True)
        assert "config.toml" in done.stderr, done
    assert service("ActiveState") == "failed"
    config.unlink()
    sidecar("setup")
    serving_pid()
    say("a broken config.toml is named, and setup brings the failed service back once it is mended")


def findings():
    report = json.loads(sidecar("doctor", "--json", ok=(0, 1)))
    return {finding["check"]: finding["status"] for finding in report["findings"]}


def first_login():
    say(output("systemctl", "--version").splitlines()[0])
    output("git", "config", "--global", "user.name", USER)
    output("git", "config", "--global", "user.email", f"{USER}@example.invalid")
    sidecar("start")
    with surviving_run("before setup"):
        print(sidecar("setup"))
        serving_pid()
    assert service("UnitFileState") == "enabled"
    say("setup enables the units, and the service takes over the run of a daemon started on demand")

    print(sidecar("doctor", ok=(0, 1)))
    assert {"daemon": "ok", "socket": "ok", "units": "ok", "linger": "warning"}.items() <= findings().items()
    say("doctor passes the daemon, the socket and the units, and warns that linger is off")

    survives("systemctl --user restart", lambda _: output("systemctl", "--user", "restart", SERVICE))
    survives("kill -9 of the daemon", lambda pid: os.kill(pid, signal.SIGKILL))
    survives("a watchdog kill of a frozen daemon", lambda pid: os.kill(pid, signal.SIGSTOP))
    assert "Watchdog timeout" in output("journalctl", "--user", "--unit", SERVICE)
    survives("a repeat of setup", lambda _: sidecar("setup"))
    survives("dsh-sidecar stop, then socket activation", lambda _: sidecar("stop"))

    healthy = serving_pid()
    time.sleep(75)  # Only time can show that the watchdog leaves a healthy daemon alone.
    assert serving_pid() == healthy
    say("the watchdog leaves an idle daemon alone")
    start_run("logout")


def login_with_linger():
    assert findings()["linger"] == "ok"
    finish_run("logout")
    say("with linger on, a run survives logout")
    start_run("a reboot")


def after_reboot():
    until(lambda: service("ActiveState") == "active")
    say("the service starts at boot")
    was_interrupted("a reboot")
    start_run("a power cut")


def after_power_cut():
    until(lambda: service("ActiveState") == "active")
    was_interrupted("a power cut")

    default_kill_mode_loses_a_run()
    setup_mends("systemctl", "--user", "disable", "--now", "dsh-sidecar.socket")
    setup_mends("sed", "-i", "s/daemon.sock/old.sock/", f"{HOME}/.config/systemd/user/dsh-sidecar.socket")
    say("doctor fails a disabled or stale unit, and setup mends it")

    broken_config_is_named()

    start_run("uninstall")
    print(sidecar("uninstall"))
    assert service("LoadState") == "not-found"
    assert not list(Path(HOME, ".config/systemd").rglob("dsh-sidecar*"))
    sidecar("start")
    finish_run("uninstall")
    assert run_named("a reboot")["state"] == "finished"
    say("uninstall removes the units, and keeps the data and a live run")


def log_in(checks):
    """A session through PAM, as ssh would open it."""
    command = f"exec python3 -u {SCRIPT} {checks.__name__}"
    subprocess.run(["runuser", "--login", USER, "--command", command], check=True)


def first_boot():
    log_in(first_login)
    output("loginctl", "enable-linger", USER)
    time.sleep(20)  # Without linger, logind would end the user's manager ten seconds after logout.
    log_in(login_with_linger)


def second_boot():
    log_in(after_reboot)
    time.sleep(40)  # The kernel writes back within 35 s. What is newer than that, a power cut may take.
    say(BOOT_ENDED)
    say(CUT_POWER)
    signal.pause()


BOOTS = [first_boot, second_boot, lambda: log_in(after_power_cut)]


def as_root():
    number = int(re.search(r"check_boot=(\d)", Path("/proc/cmdline").read_text())[1])
    try:
        BOOTS[number]()
        say(BOOT_ENDED)
    except Exception:
        traceback.print_exc()
        subprocess.run(["journalctl", "--no-pager", "--lines=80"])
        say(FAILED)
    subprocess.run(["systemctl", "reboot"])


if __name__ == "__main__":
    sys.path.append(PACKAGES)
    globals()[sys.argv[1] if sys.argv[1:] else "as_root"]()
