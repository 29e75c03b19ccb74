"""Starts a run and sees it through, for `run` and `retry`."""

import os
import signal
import sys
from typing import Any

from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.watching import Run, await_run, exit_with_outcome, watch_run
from dsh_sidecar.client.connection import connect
from dsh_sidecar.protocol.errors import SidecarError

_ATTEMPTS = 3


def absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:
        raise SidecarError(
            "CWD_INVALID", "The current directory was deleted. Change to one that exists."
        ) from None


def submit_goal(
    goal: str, *, cwd: str, program: str | None, detach: bool, as_json: bool, **params: object
) -> None:
    """Paths are made absolute here, because the daemon has another directory."""
    command = absolute(program) if program and "/" in program else program
    params |= {"goal": goal, "cwd": absolute(cwd), "command": command}
    submit("run.start", params, detach=detach, as_json=as_json)


def submit(method: str, params: dict[str, Any], *, detach: bool, as_json: bool) -> None:
    # A Ctrl-C during the start is held until there is a run to cancel.
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: interrupts.append(number))
    run = _start(method, params | {"requestId": f"cli:{os.urandom(12).hex()}"})
    run_id = run["runId"]
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt
        if detach:
            print_json(run) if as_json else print(run_id)
            return
        if not as_json:
            print(f"Run {run_id}. Ctrl-C cancels it; it goes on if this terminal closes.", flush=True)
        run = await_run(run_id) if as_json else watch_run(run_id)
    except KeyboardInterrupt:
        try:  # noqa: SIM105 - contextlib is slow to import
            print(f"Cancelling {run_id}…", file=sys.stderr)
        except BrokenPipeError:
            pass  # The same Ctrl-C ended the reader, as it does `tee`.
        run = await_run(run_id, method="run.cancel")
    exit_with_outcome(run, as_json=as_json)


def _start(method: str, params: dict[str, Any], attempts: int = _ATTEMPTS) -> Run:
    """The request id makes it safe to ask again when the daemon died before answering."""
    try:
        with connect() as daemon:
            run: Run = daemon.call(method, params)
    except SidecarError as error:
        if error.code != "DAEMON_GONE" or attempts == 1:
            raise
        return _start(method, params, attempts - 1)
    return run
