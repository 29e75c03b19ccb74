"""The kept program's process tree: starting it, feeding its stdin, and ending all of it."""

from __future__ import annotations

import os
import signal
import time

from dsh_sidecar.keeper import tree

TYPE_CHECKING = False  # Importing `typing` would cost every keeper a megabyte.
if TYPE_CHECKING:
    from typing import Any, NoReturn

_MAX_UNSENT_BYTES = 1024 * 1024
_KILL_INTERVAL = 0.05
# Only a process of another user, or one stuck in the kernel, lasts this long under SIGKILL.
_GIVE_UP_AFTER = 10.0


class Program:
    """Ending goes: SIGINT to its group, the one signal that baro cleans up on; SIGTERM to the whole
    tree half-way through the grace period, or as soon as that group is empty; SIGKILL at its end.
    """

    def __init__(self, orders: dict[str, Any]) -> None:
        self._run_id: str = orders["runId"]
        self._grace: float = orders["graceMs"] / 1000
        child_stdin, stdin = os.pipe()
        self.stdout, child_stdout = os.pipe()
        self.stderr, child_stderr = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            _become(orders, (child_stdin, child_stdout if orders["isBaro"] else child_stderr, child_stderr))
        for fd in (child_stdin, child_stdout, child_stderr):
            os.close(fd)
        for fd in (stdin, self.stdout, self.stderr):
            os.set_blocking(fd, False)
        self.stdin: int | None = stdin
        self.unsent = bytearray()
        self.exit_code: int | None = None
        self.is_gone = False
        self.next_step_at: float | None = None
        self._ending_since: float | None = None
        self._was_terminated = False
        if not orders["isBaro"]:
            self.close_input()

    def send_line(self, line: bytes) -> None:
        if self.stdin is not None and len(self.unsent) < _MAX_UNSENT_BYTES:
            self.unsent += line + b"\n"
            self.flush_input()

    def flush_input(self) -> None:
        try:
            if self.stdin is not None and self.unsent:
                del self.unsent[: os.write(self.stdin, self.unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.close_input()

    def close_input(self) -> None:
        if self.stdin is not None:
            os.close(self.stdin)
            self.stdin = None
            self.unsent.clear()

    def begin_ending(self) -> None:
        if self._ending_since is None:
            self._ending_since = time.monotonic()
            # A stopped process acts on no signal until it is continued.
            tree.send(-self._pid, signal.SIGINT)
            tree.send(-self._pid, signal.SIGCONT)

    def reap(self) -> None:
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._pid:
                    self.exit_code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            self.is_gone = True
            return
        if self.exit_code is not None:
            # A daemon that an agent started is our child too, and is not waited for.
            self.is_gone = not tree.signal_descendants(self._run_id, 0)
            self.begin_ending()

    def escalate(self) -> None:
        """Takes the step of the ending that is due, and sets `next_step_at`."""
        if self._ending_since is None or self.is_gone:
            return
        now = time.monotonic()
        term_at, kill_at = self._ending_since + self._grace / 2, self._ending_since + self._grace
        if now >= kill_at:
            # Repeated, because a process can fork between the search and the signal.
            tree.signal_descendants(self._run_id, signal.SIGKILL)
            self.is_gone = now > kill_at + _GIVE_UP_AFTER
            self.next_step_at = now + _KILL_INTERVAL
            return
        if not self._was_terminated and (now >= term_at or not tree.send(-self._pid, 0)):
            tree.signal_descendants(self._run_id, signal.SIGTERM, signal.SIGCONT)
            self._was_terminated = True
        self.next_step_at = kill_at if self._was_terminated else term_at


def _become(orders: dict[str, Any], stdio: tuple[int, int, int]) -> NoReturn:
    """In the child. The submitter's limits are set only here, because they could harm the keeper."""
    try:
        for target, fd in enumerate(stdio):
            os.dup2(fd, target)
        os.setpgid(0, 0)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.umask(orders["umask"])
        tree.take_limits(orders["limits"], orders["nice"])
        os.chdir(orders["cwd"])
        os.execve(orders["argv"][0], orders["argv"], orders["env"])
    except OSError as error:
        name = "baro" if orders["isBaro"] else "the command"
        os.write(2, os.fsencode(f"Cannot start {name}: {error.filename}: {error.strerror}\n"))
    finally:
        os._exit(127)
