"""One orchestration under way. Everybody may read its state, and only this changes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import anyio
from msgspec.structs import replace

from dsh_sidecar.learning.learners import cannot_write
from dsh_sidecar.orchestration import reports
from dsh_sidecar.orchestration.logs import PrivateLogs
from dsh_sidecar.orchestration.records import Conclusion, Journaled, Record, Step, TimeWorked
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.orchestration.submission import Submission
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Orchestrated, Orchestration
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.store.journal import Journal


class LiveOrchestration:
    """`host` is the caller that starts its children. `paused` names the steps that wait for a caller."""

    def __init__(
        self, state: State, logs: PrivateLogs, journal: Journal, on_change: Callable[[], None]
    ) -> None:
        self.state = state
        self.host: Caller | None = None
        self.paused: set[str] = set()
        self.finished_at: int | None = None
        self.persistence_fault: str | None = None
        self._logs = logs
        self._journal = journal
        self._on_change = on_change
        self._changed = anyio.Event()
        self._working = 0
        self._counted_until = anyio.current_time()

    def view(self) -> Orchestration:
        return reports.view(self.state, self.finished_at, self.paused, is_working=bool(self._working))

    def result(self) -> Orchestrated:
        return reports.result(self.state, self.persistence_fault)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    async def pause_until(self, name: str, condition: Callable[[], object]) -> None:
        """Holds a step until a caller has brought what it needs, or the orchestration ends."""
        if not condition():
            self.paused.add(name)
            self._announce()
            await self.until(lambda: condition() or self.state.conclusion)
            self.paused.remove(name)

    def renew(self, submission: Submission, caller: Caller, events: Sequence[Event] = ()) -> None:
        self.state.submission, self.host = submission, caller if submission.params.children else None
        self.write(submission.record(), events=events)

    def lose(self, caller: Caller) -> None:
        if self.host is caller:
            self.host = None

    def write(self, *records: Record, events: Sequence[Event] = ()) -> None:
        """The work goes on when the disk refuses: the result then says that it may not have been saved."""
        self._count_time()
        if events and self.state.submission.params.with_events:
            records = (*records, Journaled([*events]))
        for record in records:
            self.state.apply(record)
        with self.saving():
            self._logs.append(self.state.route_id, [*records, TimeWorked(self.state.elapsed_ms)])
        self._check_limits()
        self._announce()

    def begin_step(self, step: Step) -> None:
        """Does nothing for a step that is under way. A child whose dsh is gone begins again, and stays paid for."""
        call, is_new = self.state.submission.params.request_id, step.key not in self.state.steps
        if is_new or (step.host != call and not step.is_baro):
            self._count_time()
            step = replace(step, host=call, sunk_cost=step.cost or 0.0, began_at_ms=self.state.elapsed_ms)
            self.write(step, events=self._journaled(step) if is_new else [])

    def note_progress(self, step: Step, latency_ms: float | None = None) -> None:
        if latency_ms or step.cost != self.state.steps[step.key].cost:
            self._catch_up(step, latency_ms)
            self.write(step)

    def end_step(self, step: Step) -> None:
        self._catch_up(step, step.result.latency_ms if step.result else None)
        self.write(step, events=self._journaled(step))

    def conclude(self, conclusion: Conclusion) -> None:
        """Stops whatever still runs. The first conclusion stands."""
        if not self.state.conclusion:
            self.write(conclusion)

    def finish(self, at: int, fault: str | None = None) -> None:
        self.finished_at, self.persistence_fault = at, fault or self.persistence_fault
        self._announce()

    @contextmanager
    def saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.persistence_fault = cannot_write(error).message
        except SidecarError as error:
            self.persistence_fault = error.message

    @contextmanager
    def working(self) -> Iterator[None]:
        """The deadline counts only the time in which some step is under way."""
        self._count_time()
        self._working += 1
        self._announce()
        try:
            yield
        finally:
            self._count_time()
            self._working -= 1
            self._announce()

    async def keep_time(self) -> None:
        """Concludes at the deadline, or when nobody has come back in time."""
        state = self.state
        while not state.conclusion:
            idle_left = self._logs.seconds_left(state.route_id)
            with anyio.move_on_after(
                (state.deadline_ms - state.elapsed_ms) / 1000 if self._working else idle_left
            ):
                await self._changed.wait()
            self._count_time()
            self._check_limits()
            if not self._working and not self._logs.seconds_left(state.route_id):
                self.conclude(
                    Conclusion(
                        "aborted", f"Nobody resumed it within {self._logs.days} days.", cause="expired"
                    )
                )

    def _check_limits(self) -> None:
        if not self.state.conclusion and (conclusion := self.state.at_limit()):
            self.write(conclusion)

    def _journaled(self, step: Step) -> list[Event]:
        events = [reports.execution_event(self.state.route_id, step)]
        with self.saving():
            self._journal.append(events)
        return events

    def _catch_up(self, step: Step, latency_ms: float | None) -> None:
        """The step may have gone on while the daemon was down."""
        self._count_time()
        self.state.elapsed_ms = max(self.state.elapsed_ms, step.began_at_ms + (latency_ms or 0))

    def _count_time(self) -> None:
        now = anyio.current_time()
        if self._working:
            self.state.elapsed_ms += (now - self._counted_until) * 1000
        self._counted_until = now

    def _announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
        self._on_change()
