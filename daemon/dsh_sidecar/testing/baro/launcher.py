"""The top two processes: a launcher that forwards no signals, and the host that holds the lock."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from dsh_sidecar.testing.baro.arguments import parse
from dsh_sidecar.testing.baro.git import GitError
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.play import play
from dsh_sidecar.testing.baro.record import begin_record, start_time
from dsh_sidecar.testing.baro.scenario import Generation, Replay
from dsh_sidecar.testing.baro.script import Script


def main(folder: str, generation: Generation, real_tests: bool) -> None:
    script = Script.load(Path(folder))
    argv = sys.argv[1:]
    invocation = parse(argv, newer=generation == "newer", goal_file=script.variants[-1].turns[0].goal_file)
    record = begin_record(argv, invocation.goal, invocation.cwd)
    scenario = script.take_turn(Path(folder), record)
    scenario = replace(scenario, real_tests=real_tests or scenario.real_tests)
    if generation == "newer":
        os.environ.pop("BARO_RUN_ID", None)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if host_pid := os.fork():
        _exit_after(host_pid, scenario.replay)
    else:
        _be_host(Host(Path(folder), generation, scenario, invocation, record))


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
    except GitError as error:
        sys.exit(f"Error: {error}")
    finally:
        lock.unlink(missing_ok=True)


def _interrupt_once(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt
