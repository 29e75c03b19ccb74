"""A command in a real pseudo-terminal."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import termios

from tests.support.sidecar import CLI
from tests.support.waiting import until


class Terminal:
    def __init__(self, args, env, cwd=None, columns=100):
        self._fd, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 30, columns, 0, 0))
        self.process = subprocess.Popen(
            # A shell that runs the tests in the background has them ignore Ctrl-C.
            ["setsid", "--ctty", "env", "--default-signal=INT", *CLI, *args],
            env=env | {"TERM": "xterm-256color"},
            cwd=cwd,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._bytes = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    @property
    def output(self):
        with contextlib.suppress(OSError):
            while select.select([self._fd], [], [], 0)[0]:
                self._bytes += os.read(self._fd, 65536)
        return self._bytes.decode(errors="replace")

    def expect(self, text):
        until(lambda: text in self.output)

    def type(self, text):
        os.write(self._fd, text.encode())

    def press_ctrl_c(self):
        self.type("\x03")

    def exit_code(self):
        until(lambda: self.output is not None and self.process.poll() is not None)
        return self.process.returncode
