"""Lets the person at the terminal type an answer while the run goes on being watched."""

import contextlib
import os
import select
import termios
import threading
from collections.abc import Iterator

from dsh_sidecar.cli.output import print_aside
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_ANSWER
from dsh_sidecar.protocol.runs import AnswerRun


def can_prompt() -> bool:
    """A job in the background would be stopped if it read the terminal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


@contextlib.contextmanager
def open_prompt(run_id: str, question_id: str) -> Iterator[None]:
    """Leave it when the question is settled, whether here, elsewhere or by the clock."""
    # What was typed before the question appeared is not an answer to it.
    termios.tcflush(0, termios.TCIFLUSH)
    withdrawn, withdraw = os.pipe()
    reader = threading.Thread(target=_answer_from_terminal, args=(run_id, question_id, withdrawn))
    reader.start()
    try:
        yield
    finally:
        os.close(withdraw)
        reader.join()
        os.close(withdrawn)


def _answer_from_terminal(run_id: str, question_id: str, withdrawn: int) -> None:
    while True:
        print("Your answer: ", end="", flush=True)
        if withdrawn in select.select([0, withdrawn], [], [])[0] or not (line := os.read(0, 4096)):
            print()
            return
        try:
            call(RUN_ANSWER, AnswerRun(run_id, line.decode(errors="replace").strip() or " ", question_id))
        except SidecarError as error:
            print_aside(error.message)
        else:
            return
