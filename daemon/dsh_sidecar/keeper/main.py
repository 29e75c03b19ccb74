"""The keeper's life, in order: wait for `go`, start its program, relay, end the tree, publish the exit.

The program is baro, or the user's `setup` or `check`. The orders arrive through a pipe on stdin, because
they hold credentials.
"""

import marshal
import os
import select
import signal
import time

from dsh_sidecar.keeper import contract, tree
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.keeper.output import Output
from dsh_sidecar.keeper.program import Program

_READ_BYTES = 64 * 1024
_STDERR_CAP = 16 * 1024 * 1024
_LEAST_ROOM = 256 * 1024
# However chatty baro is, the daemon is woken no more often than this.
_WAKE_INTERVAL = 0.2
# How often a full disk is tried again, and the run's folder is looked for.
_LOOK_INTERVAL = 1.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1


class Keeper:
    def __init__(self, orders_fd: int) -> None:
        with open(orders_fd, "rb", closefd=False) as file:
            orders = marshal.loads(file.read())
        os.dup2(os.open(os.devnull, os.O_RDONLY), orders_fd)
        self._orders = orders
        fds = orders["fds"]
        for fd in fds.values():
            os.set_inheritable(fd, False)
        self._control: int = fds[contract.CONTROL]
        self._wake: int = fds[contract.WAKE]

        mask = Masker(orders["masking"]).mask
        self._stream = Output(
            fds[contract.STREAM], cap=orders["cap"], essential_marks=orders["essentialMarks"], mask=mask
        )
        self._stderr = Output(fds[contract.STDERR], cap=_STDERR_CAP, essential_marks=[], mask=mask)

        self._meter = None
        if orders["maxCostUsd"]:
            from dsh_sidecar.keeper.meter import Meter  # It brings in `json`, which is large.

            self._meter = Meter(orders["maxCostUsd"], orders["prices"])
            self._stream.on_lines = self._meter.read

        self._signals, signal_sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(signal_sink, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, frame: None)

        self._program: Program | None = None
        self._outputs: dict[int, Output] = {}
        self._commands = b""
        self._is_over = False
        self._status: dict[str, int | str] = {"format": contract.FORMAT, "pid": os.getpid()}
        self._published: dict[str, int | str] = {}
        self._started = self._next_read = self._last_wake = self._next_look = 0.0
        self._pause = _SHORTEST_PAUSE
        self._deadline: float | None = None
        self._has_news = False

    def run(self) -> None:
        tree.claim_descendants(self._orders["runId"])
        while not (self._is_over or (self._program and self._program.is_gone)):
            self._save()
            for fd in self._wait():
                if fd == self._control:
                    self._read_commands()
                elif fd == self._signals:
                    self._read_signals()
                elif fd in self._outputs:
                    self._relay(fd)
            self._enforce_limits()
            if self._program:
                self._program.flush_input()
                self._program.escalate()
        self._finish()

    def _enforce_limits(self) -> None:
        now = time.monotonic()
        if self._deadline is not None and now >= self._deadline:
            self._stop("timeout")
        if self._meter and self._meter.is_spent:
            self._stop("cost")
        if now >= self._next_look:
            self._next_look = now + _LOOK_INTERVAL
            self._look_at_disk()
            if not self._is_reachable():
                self._stop("interrupted")

    def _is_reachable(self) -> bool:
        """Once its folder is gone, nobody can see or stop this run again."""
        return os.path.exists(f"{self._orders['folder']}/{contract.CONTROL}")

    def _wait(self) -> list[int]:
        now = time.monotonic()
        if self._has_news and now >= self._last_wake + _WAKE_INTERVAL:
            self._wake_daemon(now)
        is_pausing = now < self._next_read
        times = [
            self._deadline,
            self._next_read if is_pausing else None,
            self._program.next_step_at if self._program else None,
            self._last_wake + _WAKE_INTERVAL if self._has_news else None,
            self._next_look,
        ]
        due = min([at for at in times if at is not None])
        poll = select.poll()
        for fd in (self._control, self._signals, *(() if is_pausing else self._outputs)):
            poll.register(fd, select.POLLIN)
        if self._program and self._program.unsent and self._program.stdin is not None:
            poll.register(self._program.stdin, select.POLLOUT)
        return [fd for fd, _ in poll.poll(max(due - now, 0) * 1000)]

    def _wake_daemon(self, now: float) -> None:
        self._has_news, self._last_wake = False, now
        try:  # noqa: SIM105 - contextlib is large
            os.write(self._wake, b".")
        except BlockingIOError:
            pass  # No daemon has read for a long time. The next one reads everything anyway.

    def _read_commands(self) -> None:
        *lines, self._commands = (self._commands + os.read(self._control, _READ_BYTES)).split(b"\n")
        for line in lines:
            command, _, rest = line.partition(b" ")
            if command == contract.GO:
                self._start()
            elif command == contract.STOP and rest.isalpha():
                self._stop(rest.decode())
            elif command == contract.INPUT and self._program:
                self._program.send_line(rest)
            elif command == contract.CLOSE_INPUT and self._program:
                self._program.close_input()

    def _read_signals(self) -> None:
        numbers = set(os.read(self._signals, _READ_BYTES))
        # At shutdown baro is signalled together with us, so its death must not pass for its own doing.
        if numbers - {signal.SIGCHLD}:
            self._stop("interrupted")
        if self._program:
            self._program.reap()

    def _start(self) -> None:
        if self._program or self._is_over:
            return
        orders = self._orders
        self._program = Program(orders)
        self._outputs = {self._program.stdout: self._stream, self._program.stderr: self._stderr}
        self._status["startedAt"] = _wall_ms()
        # The monotonic clock stands still while the machine sleeps.
        self._started = time.monotonic()
        if orders["timeoutMs"]:
            self._deadline = self._started + orders["timeoutMs"] / 1000

    def _stop(self, cause: str) -> None:
        self._deadline = None
        if "stopCause" in self._status or (self._program and self._program.exit_code is not None):
            return
        # What baro had written by now came before the stop, so a `done` in it stands.
        self._drain()
        self._stream.save_tail()
        self._status.update(stopCause=cause, stopOffset=self._stream.size)
        if self._program:
            self._save()
            self._program.begin_ending()
        else:
            self._is_over = True

    def _relay(self, fd: int) -> None:
        """Pauses after a small read, longer while the trickle lasts, so that one read takes many lines."""
        is_small = 0 < self._read(fd) < _READ_BYTES // 4
        now = time.monotonic()
        is_trickle = is_small and now - self._next_read < _LONGEST_PAUSE
        self._pause = min(self._pause * 2, _LONGEST_PAUSE) if is_trickle else _SHORTEST_PAUSE
        self._next_read = now + self._pause if is_trickle else now

    def _read(self, fd: int) -> int:
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return 0
        if data:
            self._outputs[fd].take(data)
            self._has_news = True
        else:
            self._outputs.pop(fd).end()
        return len(data)

    def _drain(self) -> None:
        for fd in list(self._outputs):
            # A pipe holds at most 1 MiB, and a baro that never pauses must not keep us here.
            for _ in range(16):
                if self._read(fd) < _READ_BYTES:
                    break

    def _save(self) -> bool:
        # The status goes first: a reader must know of a stop before it sees the lines after it.
        is_saved = self._publish_status() & self._stream.flush() & self._stderr.flush()
        if not is_saved:
            self._status.setdefault("fullAt", _wall_ms())
        return is_saved

    def _look_at_disk(self) -> None:
        """A program that fails for want of room may leave enough for our few bytes."""
        disk = os.fstatvfs(self._control)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        if disk.f_blocks and free * disk.f_frsize < _LEAST_ROOM:
            self._status.setdefault("fullAt", _wall_ms())

    def _publish_status(self) -> bool:
        if self._status != self._published:
            path = f"{self._orders['folder']}/{contract.STATUS}"
            # Its values are numbers and plain words, so their repr differs from JSON only in the quotes.
            text = repr(self._status).replace("'", '"')
            try:
                with open(f"{path}.new", "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(text)
                os.replace(f"{path}.new", path)
            except OSError:
                return False
            self._published = dict(self._status)
            self._has_news = True
        return True

    def _finish(self) -> None:
        self._drain()
        self._look_at_disk()
        ending = {"endedAt": _wall_ms()}
        if self._program:
            ending["activeMs"] = round((time.monotonic() - self._started) * 1000)
            if self._program.exit_code is not None:
                ending["exitCode"] = self._program.exit_code
        self._stream.end()
        self._stderr.end()
        # On a full disk the result waits here for room, rather than being lost.
        while not (self._save() and self._stream.flush(durably=True)) and self._is_reachable():
            time.sleep(_LOOK_INTERVAL)
        self._status.update(ending, droppedLines=self._stream.dropped_lines)
        while not self._save() and self._is_reachable():
            time.sleep(_LOOK_INTERVAL)


def _wall_ms() -> int:
    return time.time_ns() // 1_000_000


def main() -> None:
    Keeper(0).run()
    os._exit(0)  # The caller's answer waits for this exit, and there is nothing left to tidy.
