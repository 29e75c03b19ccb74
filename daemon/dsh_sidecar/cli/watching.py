"""Follows a run to its end, through daemon restarts, and exits as its outcome says."""

import sys
from collections.abc import Callable
from typing import NoReturn

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import connect
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_CHANGED, RUN_WAIT, RUN_WATCH
from dsh_sidecar.protocol.rpc import Method
from dsh_sidecar.protocol.runs import Outcome, Run, RunList, RunRef, RunsChanged, WatchRuns
from dsh_sidecar.text import plain

_EXIT_CODES = {"completed": 0, "error": 1, "max-tokens": 3, "aborted": 130}
_NOT_LANDED = 4


def await_run(
    run_id: str, on_change: Callable[[Run], None] | None = None, *, method: Method[RunRef, Run] = RUN_WAIT
) -> Run:
    """The finished run. `method` is `run.wait` or `run.cancel`."""

    def pass_on(update: RunList | RunsChanged) -> None:
        for run in update.runs:
            if on_change:
                on_change(run)

    while True:
        try:
            with connect() as daemon:
                if on_change:
                    pass_on(daemon.call(RUN_WATCH, WatchRuns(run_id)))
                # The feed is throttled, so the end is waited for apart from it.
                finished = daemon.call_while_told(method, RunRef(run_id), RUN_CHANGED, pass_on)
        except SidecarError as error:
            if error.code != "DAEMON_GONE":
                raise
        else:
            pass_on(RunList([finished]))
            return finished


def watch_run(run_id: str) -> Run:
    """Shows the run until it ends: live in a terminal, as plain lines in a pipe."""
    if not sys.stdout.isatty():
        return await_run(run_id, _Lines().show)
    from dsh_sidecar.cli.live_view import open_live_view  # rich is slow to import.

    with open_live_view() as show:
        return await_run(run_id, show)


def print_outcome(run: Run, *, as_json: bool) -> None:
    if as_json:
        print_json(run)
    else:
        print(plain(_outcome(run).text))


def exit_with_outcome(run: Run, *, as_json: bool) -> NoReturn:
    print_outcome(run, as_json=as_json)
    outcome = _outcome(run)
    sys.exit(_NOT_LANDED if outcome.failed_to_land else _EXIT_CODES[outcome.stop_reason])


def _outcome(finished: Run) -> Outcome:
    assert finished.outcome, "only a finished run is passed"
    return finished.outcome


class _Lines:
    def __init__(self) -> None:
        self._standing = ""
        self._last_seq = self._attempts = 0
        self._notices: list[str] = []

    def show(self, run: Run) -> None:
        fresh = [milestone for milestone in run.milestones if milestone.seq > self._last_seq]
        dated = [(milestone.at, describe.milestone_line(milestone)) for milestone in fresh] + [
            (attempt.started_at or 0, f"{describe.attempt_title(number, attempt)}. {attempt.reason}")
            for number, attempt in enumerate(run.attempts[self._attempts :], self._attempts + 1)
        ]
        lines = [line for _, line in sorted(dated, key=lambda entry: entry[0])]
        standing, notices = describe.standing(run), describe.notices(run)
        if standing != self._standing:
            lines.append(f"[{standing}]")
        for line in lines + [notice for notice in notices if notice not in self._notices]:
            print(plain(line), flush=True)
        self._standing, self._notices, self._attempts = standing, notices, len(run.attempts)
        self._last_seq = fresh[-1].seq if fresh else self._last_seq
