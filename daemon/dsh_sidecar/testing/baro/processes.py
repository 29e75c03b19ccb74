"""Stand-ins for the processes below the host. They do no work; they are only as hard to end."""

import os
import signal
import subprocess

from dsh_sidecar.testing.baro.host import Host

# Long enough for any test, and still an end for one that a failed test left behind.
_IDLE = ["sleep", "1800"]
_DISMISS = b"x"


class Worker:
    """A worker in its own group, with one agent in its own session.

    When the host dies, a `watchful` worker ends its agent, as baro's orchestrator does. The others
    are orphaned with theirs.
    """

    def __init__(self, host: Host, name: str, *, watchful: bool) -> None:
        orders, self._orders = os.pipe()
        replies, reply = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                _work(orders, reply, watchful=watchful)
            finally:
                os._exit(0)
        os.close(orders)
        os.close(reply)
        host.adopt(f"worker:{name}", self._pid)
        host.adopt(f"agent:{name}", _read_pid(replies))

    def dismiss(self) -> None:
        os.write(self._orders, _DISMISS)
        os.close(self._orders)
        os.waitpid(self._pid, 0)


def _work(orders: int, reply: int, *, watchful: bool) -> None:
    os.setpgid(0, 0)
    # Keeps its own pipes alone, so that it holds neither baro's stdout nor another worker's orders.
    os.dup2(orders, 0)
    os.dup2(reply, 1)
    os.closerange(2, 1024)
    quiet = subprocess.DEVNULL
    agent = subprocess.Popen(_IDLE, start_new_session=True, stdin=quiet, stdout=quiet, stderr=quiet)
    os.write(1, b"%d" % agent.pid)
    if os.read(0, 1) == _DISMISS or watchful:
        agent.kill()
    agent.wait()


def leave_stubborn_process(host: Host) -> None:
    """It has no parent in the tree, its own session, no environment, and baro's stdout."""
    replies, reply = os.pipe()
    if not (parent := os.fork()):
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_IGN)
        stubborn = subprocess.Popen(_IDLE, start_new_session=True, env={})
        os.write(reply, b"%d" % stubborn.pid)
        os._exit(0)
    os.close(reply)
    os.waitpid(parent, 0)
    host.adopt("stubborn", _read_pid(replies))


def _read_pid(pipe: int) -> int:
    pid = int(os.read(pipe, 32))
    os.close(pipe)
    return pid
