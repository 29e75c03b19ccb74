"""A command that waits for the daemon still hears Ctrl-C."""

import _thread
import signal
import socket
import sys
import threading

import pytest

from dsh_sidecar.client.channel import Channel
from tests.support.waiting import until


class PressedError(Exception):
    pass


def test_a_signal_that_comes_just_before_the_wait_still_ends_it():
    def on_signal(number, frame):
        raise PressedError

    def interrupt():
        until(lambda: sys._current_frames()[threading.main_thread().ident].f_code.co_name == "receive")
        # Like a signal in that gap, this is noted for Python but breaks off no system call.
        _thread.interrupt_main(signal.SIGUSR1)
        if not has_ended.wait(30):
            was_rescued.set()
            theirs.shutdown(socket.SHUT_WR)

    ours, theirs = socket.socketpair()
    has_ended, was_rescued = threading.Event(), threading.Event()
    previous = signal.signal(signal.SIGUSR1, on_signal)
    threading.Thread(target=interrupt).start()
    try:
        with Channel(ours, "") as channel, theirs, pytest.raises(PressedError):
            channel.call("run.wait", {})
    finally:
        has_ended.set()
        signal.signal(signal.SIGUSR1, previous)
    assert not was_rescued.is_set()
