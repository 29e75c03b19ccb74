"""Starts a run and sees it through, for `run`, `retry` and `revise`."""

import os
import signal
from contextlib import suppress
from typing import TypeVar

import msgspec

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import variables
from dsh_sidecar.cli.output import print_aside, print_json
from dsh_sidecar.cli.watching import await_run, exit_with_outcome, watch_run
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_CANCEL
from dsh_sidecar.protocol.rpc import Method
from dsh_sidecar.protocol.runs import FollowUp, Run, StartRun
from dsh_sidecar.text import plain

Request = TypeVar("Request", bound=StartRun | FollowUp)

_TRIES = 3


def submit(method: Method[Request, Run], params: Request, *, detach: bool, as_json: bool) -> None:
    if detach:
        run = _start(method, params)
        print_json(run) if as_json else print(run.run_id)
        for line in [] if as_json else [_announcement(run), *describe.notices(run)]:
            print_aside(line)
        return
    # A Ctrl-C during the start is held until there is a run to cancel.
    interrupts: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: interrupts.append(number))
    run = _start(method, params)
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupts:
            raise KeyboardInterrupt
        if not as_json:
            print(
                plain(f"{_announcement(run)}\nCtrl-C cancels it; it goes on if this terminal closes."),
                flush=True,
            )
        run = await_run(run.run_id) if as_json else watch_run(run.run_id)
    except KeyboardInterrupt:
        with suppress(BrokenPipeError):  # The same Ctrl-C ended the reader, as it does `tee`.
            print_aside(f"Cancelling {run.run_id}…")
        run = await_run(run.run_id, method=RUN_CANCEL)
    exit_with_outcome(run, as_json=as_json)


def variables_again(run: Run, entries: list[str] | None) -> dict[str, str]:
    """A run's credentials were not kept, so they come from this shell. The daemon names any that is missing."""
    return variables([name for name in run.env_names if name in os.environ]) | variables(entries)


def _announcement(run: Run) -> str:
    return (
        f"Run {run.run_id} starts from {describe.start_point(run.base)}."
        if run.base
        else f"Run {run.run_id}."
    )


def _start(method: Method[Request, Run], params: Request) -> Run:
    """The request id makes it safe to ask again when the daemon died before answering."""
    params = msgspec.structs.replace(params, request_id=f"cli:{os.urandom(12).hex()}")
    for _ in range(_TRIES - 1):
        try:
            return call(method, params)
        except SidecarError as error:
            if error.code != "DAEMON_GONE":
                raise
    return call(method, params)
