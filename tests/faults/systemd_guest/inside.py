"""Runs in the guest. As root it logs the user in; as the user it checks one promise after another."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, suppress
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
KEY = {"API_KEY": "sk-4f9a7c21d8e3b6054a1f"}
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


@functools.cache
def baro(name):
    from dsh_sidecar.testing.baro import Scenario, SimulatedBaro

    return SimulatedBaro(Path(HOME, name, "bin"), Scenario(hold=["S3"], stubborn=True))


def configure(text):
    config = Path(HOME, ".config/dsh-sidecar/config.toml")
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text)


def submit(name, **params):
    cwd = str(Path(HOME, name, "repository"))
    call("run.start", **{"goal": name, "label": name, "cwd": cwd, "command": baro(name).command} | params)


def start_run(name, **params):
    """A run that has merged two of its three stories, and waits."""
    repository = Path(HOME, name, "repository")
    output("git", "init", str(repository))
    output("git", "-C", str(repository), "commit", "--allow-empty", "-m", "Start")
    submit(name, **params)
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
    start_run(name, env=KEY)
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
        after = serving_pid()
    assert serving_pid() == after != before
    until(lambda: not standbys())
    assert not output("systemctl", "--user", "list-units", "--plain", "--no-legend", "dsh-sidecar-daemon-*")
    say(f"a run and its follower survive {name}")


def was_interrupted(name):
    outcome = call("run.wait", runId=run_named(name)["runId"])["outcome"]
    assert (outcome["classification"], outcome["storiesCompleted"]) == ("interrupted", 2), outcome
    assert outcome["commits"] == 4, outcome


def start_queue(name):
    """A run that nobody waits for, with two stories merged, and one that waits for its place."""
    configure("maxRuns = 2")
    start_run(f"attended, {name}")
    start_run(name, origin={"background": True})
    submit(name, label=f"queued, {name}", origin={"background": True})
    assert run_named(f"queued, {name}")["state"] == "queued"


def queue_goes_on(name):
    """Only files are looked at until the work is done, since a call could start the daemon."""
    until(lambda: len(baro(name).reached("S3")) == 3)
    baro(name).release("S3")
    repository = str(Path(HOME, name, "repository"))
    until(lambda: len(output("git", "-C", repository, "branch", "--list", "baro/*").splitlines()) == 2)
    first, queued = (call("run.wait", runId=run_named(each)["runId"]) for each in (name, f"queued, {name}"))
    assert [each["classification"] for each in first["attempts"]] == ["interrupted", "succeeded"], first
    assert (first["outcome"]["filesChanged"], first["review"], queued["review"]) == (3, "pending", "pending")
    assert queued["outcome"]["classification"] == "succeeded", queued
    done = sorted(sorted(record.stories_done) for record in baro(name).runs())
    assert done == [["S1", "S2"], ["S1", "S2", "S3"], ["S3"]], done
    was_interrupted(f"attended, {name}")
    say(f"after {name} the queue goes on from what had merged, and an attended run is `interrupted`")


def group_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::"))


def kill_group_of(pid):
    """As systemd-oomd does."""
    (group_of(pid) / "cgroup.kill").write_text("1")


def standbys():
    return output(
        "systemctl", "--user", "list-units", "--plain", "--no-legend", "dsh-sidecar-standby-*"
    ).splitlines()


def start_in_a_unit(*settings):
    """A service that starts the daemon on demand and stays, as dsh does."""
    output("systemd-run", "--user", "--unit=dsh", "--collect", *settings, "python3", SCRIPT, "be_dsh")
    return until(daemon_pid)


def be_dsh():
    sidecar("start")
    signal.pause()


def daemon_pid():
    from dsh_sidecar.protocol.errors import SidecarError

    with suppress(SidecarError):
        return call("hello")["pid"]


def scopes_keep_runs_apart():
    daemon = start_in_a_unit()
    start_run("spared", env=KEY)
    start_run("too large")
    output("systemctl", "--user", "stop", "dsh")
    assert daemon_pid() == daemon
    assert run_named("spared")["state"] == run_named("too large")["state"] == "running"
    say("stopping the unit that started the daemon ends neither it nor a run")

    kill_group_of(baro("too large").runs()[0].pids["launcher"])
    was_interrupted("too large")
    assert (daemon_pid(), run_named("spared")["state"]) == (daemon, "running")
    say("killing one run's cgroup ends that run alone")

    call("queue.pause")
    submit("spared", label="held", env=KEY, origin={"background": True})
    kill_group_of(daemon)
    until(lambda: daemon_pid() not in (None, daemon))
    finish_run("spared")
    call("queue.resume")
    assert call("run.wait", runId=run_named("held")["runId"])["outcome"]["classification"] == "succeeded"
    assert baro("spared").runs()[1].env.items() >= KEY.items()
    until(lambda: not standbys())
    say("after the daemon's cgroup is killed, the standby brings it back with its credentials")
    sidecar("stop")


def without_scopes_a_run_is_lost():
    """The control: without it, the runs might be surviving for some other reason than ours."""
    Path(HOME, "no manager").mkdir()
    start_in_a_unit(f"--setenv=XDG_RUNTIME_DIR={HOME}/no manager")
    start_run("control")
    output("systemctl", "--user", "stop", "dsh")
    assert not daemon_pid()
    sidecar("start")
    was_interrupted("control")
    say("as a control, with the manager hidden from it, stopping that unit ends the daemon and the run")


def is_kept_awake():
    return "dsh-sidecar" in output("systemd-inhibit", "--list", "--no-pager")


def keeps_awake(name):
    configure("keepAwake = true")
    assert not is_kept_awake()
    start_run(name)
    until(is_kept_awake)
    print(output("systemd-inhibit", "--list", "--no-pager"))
    finish_run(name)
    until(lambda: not is_kept_awake())
    configure("")
    say("keepAwake holds an inhibitor while there is work, and not afterwards")


def setup_mends(*damage):
    output(*damage)
    assert findings()["units"] == "failure"
    sidecar("setup")
    assert findings()["units"] == "ok"
    serving_pid()


def broken_config_is_named():
    configure("not = toml = at all\n")
    sidecar("stop")
    for verb in ("status", "setup"):
        done = subprocess.run([PYTHON, "-m", "dsh_sidecar", verb], capture_output=True, text=True)
        assert "config.toml" in done.stderr, done
    until(lambda: service("ActiveState") == "failed")
    configure("")
    sidecar("setup")
    serving_pid()
    say("a broken config.toml is named, and setup brings the failed service back once it is mended")


def findings():
    report = json.loads(sidecar("doctor", "--json", ok=(0, 1)))
    return {finding["check"]: finding["status"] for finding in report["findings"]}


def login_without_linger():
    say(output("systemctl", "--version").splitlines()[0])
    output("git", "config", "--global", "user.name", USER)
    output("git", "config", "--global", "user.email", f"{USER}@example.invalid")
    scopes_keep_runs_apart()
    without_scopes_a_run_is_lost()
    start_run("no linger")


def first_setup():
    finish_run("no linger")
    say("without the service or linger, a run that a login started survives its logout")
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
    keeps_awake("awake")
    start_run("logout")


def login_with_linger():
    assert findings()["linger"] == "ok"
    finish_run("logout")
    say("with linger on, a run survives logout")
    start_queue("a reboot")


def after_reboot():
    until(lambda: service("ActiveState") == "active")
    say("the service starts at boot")
    queue_goes_on("a reboot")
    start_queue("a power cut")


def after_power_cut():
    until(lambda: service("ActiveState") == "active")
    queue_goes_on("a power cut")

    setup_mends("systemctl", "--user", "disable", "--now", "dsh-sidecar.socket")
    setup_mends("sed", "-i", "s/daemon.sock/old.sock/", f"{HOME}/.config/systemd/user/dsh-sidecar.socket")
    say("doctor fails a disabled or stale unit, and setup mends it")

    broken_config_is_named()

    start_run("uninstall", env=KEY)
    print(sidecar("uninstall"))
    assert service("LoadState") == "not-found"
    assert not list(Path(HOME, ".config/systemd").rglob("dsh-sidecar*"))
    until(lambda: not standbys())
    assert not daemon_pid()
    sidecar("start")
    finish_run("uninstall")
    assert run_named("a reboot")["state"] == "finished"
    say("uninstall removes the units, and keeps the data and a live run")
    sidecar("stop")


def under_a_system_service():
    until(daemon_pid)
    start_run("system")


def after_the_system_service():
    finish_run("system")
    say("a run also outlives a system service that started its daemon")


def log_in(checks):
    """A session through PAM, as ssh would open it."""
    command = f"exec python3 -u {SCRIPT} {checks.__name__}"
    subprocess.run(["runuser", "--login", USER, "--command", command], check=True)


def first_boot():
    log_in(login_without_linger)
    time.sleep(20)
    log_in(first_setup)
    output("loginctl", "enable-linger", USER)
    time.sleep(20)  # Without linger, logind would end the user's manager ten seconds after logout.
    log_in(login_with_linger)


def second_boot():
    log_in(after_reboot)
    time.sleep(40)  # The kernel writes back within 35 s. What is newer than that, a power cut may take.
    say(BOOT_ENDED)
    say(CUT_POWER)
    signal.pause()


def third_boot():
    log_in(after_power_cut)
    output("systemd-run", "--unit=dsh", f"--uid={USER}", "python3", SCRIPT, "be_dsh")
    log_in(under_a_system_service)
    output("systemctl", "stop", "dsh")
    log_in(after_the_system_service)


BOOTS = [first_boot, second_boot, third_boot]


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
