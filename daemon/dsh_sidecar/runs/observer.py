"""What follows from a change in a run: learning, the feed, notices, and keeping the machine awake."""

import logging
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Collection

import aiosqlite
from anyio.abc import TaskGroup

from dsh_sidecar.baro.verdict import is_completed
from dsh_sidecar.keeper import tree
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.runs.feed import Feed
from dsh_sidecar.runs.jobs import reap
from dsh_sidecar.runs.lifecycle import Finished
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.notify import Event, notify
from dsh_sidecar.runs.records import ClosedAttempt, Request
from dsh_sidecar.runs.retention import Retention
from dsh_sidecar.runs.views import live_view
from dsh_sidecar.settings.files import CurrentConfig
from dsh_sidecar.text import counted

log = logging.getLogger(__name__)

_INHIBIT = "systemd-inhibit --what={} --who=dsh-sidecar '--why=Runs are under way' cat"
# Only a user with a local login may block sleep. Anyone may say that the machine is not idle.
_INHIBITOR = ["/bin/sh", "-c", f"{_INHIBIT.format('sleep:idle')} || {_INHIBIT.format('idle')}"]


class Consequences:
    """Implements `supervisor.Observer`. `runs` is a live view."""

    def __init__(
        self,
        runs: Collection[LiveRun],
        lanes: Lanes,
        feed: Feed,
        retention: Retention,
        config: CurrentConfig,
        tasks: TaskGroup,
    ) -> None:
        self._runs = runs
        self._lanes = lanes
        self._feed = feed
        self._retention = retention
        self._config = config
        self._tasks = tasks
        self._told_questions: dict[str, str] = {}
        self._told_holds: set[tuple[str, ...]] = set()
        self._endings: Counter[bool] = Counter()
        self._was_a_queue = False
        self._inhibitor: subprocess.Popen[bytes] | None = None

    async def recording(self, tx: aiosqlite.Connection, request: Request, attempt: ClosedAttempt) -> None:
        has_completed = is_completed(attempt.taught.classification)
        await self._lanes.learn(tx, attempt.taught, request.cwd, has_completed=has_completed)

    def progressed(self, run: LiveRun) -> None:
        self._feed.changed(run.run_id, lambda: live_view(run))
        question = run.watch.question() if run.watch else None
        if question and self._told_questions.get(run.run_id) != question.id:
            self._told_questions[run.run_id] = question.id
            self._notify("question", run, live_view(run), question.text)

    def changed(self, run: LiveRun) -> None:
        unfinished = [each for each in self._runs if not isinstance(each.course.state, Finished)]
        if isinstance(run.course.state, Finished):
            self._finished(run, is_last=not unfinished)
        else:
            self.progressed(run)
            self._was_a_queue |= run.request.origin.background or len(unfinished) > 1
            self._tell_of_hold(run, unfinished)
        # Work that waits for a person is no reason to stay awake.
        self._keep_awake(self._config.value.keep_awake and not all(map(_needs_a_person, unfinished)))

    def _finished(self, run: LiveRun, *, is_last: bool) -> None:
        view = live_view(run)
        assert view.outcome
        self._feed.finished(view)
        log.info("run.finished", extra={"run": run.run_id, "outcome": view.outcome.classification})
        self._told_questions.pop(run.run_id, None)
        self._notify("finished", run, view, view.outcome.text.partition("\n")[0])
        self._endings[view.outcome.stop_reason == "completed"] += 1
        if is_last:
            if self._was_a_queue:
                done, others = self._endings[True], self._endings[False]
                self._notify(
                    "drained",
                    run,
                    view,
                    f"The queue is empty: {counted(done, 'run')} completed, and {others} did not.",
                )
            self._endings, self._was_a_queue = Counter(), False
        self._tasks.start_soon(self._retention.apply_if_due)

    def _tell_of_hold(self, run: LiveRun, unfinished: list[LiveRun]) -> None:
        # One cause is told once, however many runs it holds.
        holds = {
            (each.hold.reason, *each.hold.names) for each in unfinished if each.hold and _needs_a_person(each)
        }
        if run.hold and run.hold.reason != "paused" and holds - self._told_holds:
            self._notify("held", run, live_view(run), run.hold.text)
        self._told_holds = holds

    def _notify(self, event: Event, run: LiveRun, view: Run, summary: str) -> None:
        if argv := self._config.value.notify:
            self._tasks.start_soon(notify, argv, event, view, summary, run.request.tools.get("PATH", ""))

    def _keep_awake(self, is_wanted: bool) -> None:
        """The inhibitor reads a pipe of ours, so it also ends with the daemon."""
        if is_wanted and not self._inhibitor:
            path = os.pathsep.join(
                [*[*(run.request.tools.get("PATH", "") for run in self._runs)][:1], os.defpath]
            )
            try:
                self._inhibitor = subprocess.Popen(
                    _INHIBITOR,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    env={**os.environ, "PATH": path},
                    start_new_session=True,
                )
            except OSError as error:
                log.warning("keep_awake.failed", extra={"cause": error.strerror})
        elif self._inhibitor and not is_wanted:
            assert self._inhibitor.stdin
            self._inhibitor.stdin.close()
            tree.send(-self._inhibitor.pid, signal.SIGTERM)
            self._tasks.start_soon(reap, self._inhibitor)
            self._inhibitor = None


def _needs_a_person(run: LiveRun) -> bool:
    return run.hold is not None and run.hold.needs_person
