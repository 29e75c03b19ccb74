"""The top two processes: a launcher that forwards no signals, and the host that holds the lock."""

import os
import pickle
import signal
import sys
from pathlib import Path

from dsh_sidecar.testing.baro.arguments import parse
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.play import play
from dsh_sidecar.testing.baro.record import Record, start_time
from dsh_sidecar.testing.baro.scenario import Replay


def main(folder: str) -> None:
    default, variants = pickle.loads(Path(folder, "script").read_bytes())
    argv = sys.argv[1:]
    invocation = parse(argv, goal_file=default.goal_file)
    said = " ".join([*argv, invocation.goal])
    scenario = next((variant for key, variant in variants.items() if key in said), default)
    record = Record(argv, invocation.goal, str(invocation.cwd), _environment_as_received())
    record.add_process("launcher", os.getpid())

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if host_pid := os.fork():
        _exit_after(host_pid, scenario.replay)
    else:
        _be_host(Host(Path(folder), scenario, invocation, record))


def _environment_as_received() -> dict[str, str]:
    # Python adds LC_CTYPE to os.environ under the C locale.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def _exit_after(host_pid: int, replay: Replay | None) -> None:
    code = os.waitstatus_to_exitcode(os.waitpid(host_pid, 0)[1])
    if replay and replay.exit_code is not None and replay.exit_code < 0:
        os.kill(os.getpid(), -replay.exit_code)
    os._exit(code if code >= 0 else 1)


def _be_host(host: Host) -> None:
    host.adopt("host", os.getpid())
    lock = host.invocation.cwd / "baro.lock"
    holder = lock.read_text().strip() if lock.exists() else ""
    if holder.isdigit() and start_time(int(holder)):
        sys.exit(f"Error: Failed to acquire session lock: another baro (pid {holder}) is running here")
    try:
        signal.signal(signal.SIGINT, _interrupt_once)
        lock.write_text(str(os.getpid()))
        play(host)
    except KeyboardInterrupt:
        sys.exit("Error: interrupted by Ctrl-C")
    finally:
        lock.unlink(missing_ok=True)


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt
