"""Long output in a terminal, a screen at a time."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress


def page(lines: Iterable[str]) -> None:
    """Through $PAGER or less. The lines end in newlines, and hold no control that is not ours."""
    pager = os.environ.get("PAGER", "less").strip()
    if not pager or not shutil.which(pager.split()[0]):
        sys.stdout.writelines(lines)
        return
    sys.stdout.flush()
    # Whatever else the user's LESS says, it must pass colours on.
    env = os.environ | {"LESS": f"-R {os.environ.get('LESS', '-FX')}"}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            pager, shell=True, stdin=subprocess.PIPE, env=env, text=True, errors="replace"
        ) as process,
    ):
        # Ctrl-C belongs to the pager, which must not be left behind on the terminal.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        assert process.stdin
        process.stdin.writelines(lines)
