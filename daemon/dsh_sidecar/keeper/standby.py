"""The standby: one small process that outlives the daemon for as long as there is work.

It holds the credentials of unfinished runs, which may not be on disk, for the next daemon. If a daemon dies
unasked, it starts another. Like a keeper it uses the standard library alone, and a later daemon will meet it.

A daemon connects, reads one line with what is held, and stays connected. It then sends lines of its own.
"""

import os
import select
import signal
import socket
import sys
import time

SOCKET = "standby.sock"

HOLD = b"hold"  # followed by what the next daemon is to get
REST = b"rest"  # the daemon is stopping because it was asked to
QUIT = b"quit"

KEPT_SECONDS = 3600
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


def reach(state_dir: str, *, listen: bool = False) -> socket.socket:
    """Connects to the standby's socket, or makes it. Raises OSError."""
    folder = os.open(state_dir, os.O_PATH)
    # The state folder's own path may be too long for a socket.
    address = f"/proc/self/fd/{folder}/{SOCKET}"
    sock = socket.socket(socket.AF_UNIX)
    try:
        if listen:
            if os.path.lexists(address):
                os.unlink(address)
            sock.bind(address)
            os.chmod(address, 0o600)
            sock.listen()
        else:
            sock.connect(address)
    except OSError:
        sock.close()
        raise
    finally:
        os.close(folder)
    return sock


def dismiss(state_dir: str) -> None:
    """Ends the standby, if there is one, once no daemon is connected to it."""
    try:
        with reach(state_dir) as sock:
            sock.sendall(QUIT + b"\n")
    except OSError:
        pass


class _Standby:
    def __init__(self, listener: socket.socket, state_dir: str) -> None:
        self._listener = listener
        self._path = f"{state_dir}/{SOCKET}"
        self._held = b""
        self._pause = _FIRST_PAUSE

    def run(self) -> None:
        last_word = REST
        while last_word != QUIT and self._await_daemon(revive=last_word != REST):
            began = time.monotonic()
            last_word = self._serve()
            if time.monotonic() - began > _LONGEST_PAUSE:
                self._pause = _FIRST_PAUSE

    def _await_daemon(self, *, revive: bool) -> bool:
        until = time.monotonic() + KEPT_SECONDS
        while not select.select([self._listener], [], [], self._pause if revive else _FIRST_PAUSE)[0]:
            if time.monotonic() > until or not os.path.exists(self._path):
                return False
            if revive and not _is_starting_one():
                _start_daemon()
                self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        return True

    def _serve(self) -> bytes:
        """Returns the daemon's last command."""
        word = HOLD
        with self._listener.accept()[0] as daemon, daemon.makefile("rb") as lines:
            try:  # noqa: SIM105 - contextlib is large
                daemon.sendall(self._held + b"\n")
            except OSError:
                pass  # What it sent before it went still counts.
            try:
                for line in lines:
                    if line.endswith(b"\n"):
                        word, _, held = line[:-1].partition(b" ")
                        if word != HOLD:
                            break
                        self._held = held
            except OSError:
                pass
        return word


def _start_daemon() -> None:
    """The verb knows about systemd's socket, and about a daemon that is already on its way."""
    try:  # noqa: SIM105 - contextlib is large
        os.posix_spawn(sys.executable, [sys.executable, "-P", "-m", "dsh_sidecar", "start"], os.environ)
    except OSError:
        pass  # An upgrade takes the installation away for a moment.


def _is_starting_one() -> bool:
    """On a slow machine, more starters would only take the processor from the daemon that they wait for."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(sys.argv[3]))
    listener.set_inheritable(False)
    _Standby(listener, sys.argv[2]).run()
