"""What the parts of one live orchestration share: its ledger, its callers and its clock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
import msgspec

from dsh_sidecar.learning.learners import Learning, cannot_write
from dsh_sidecar.learning.rests import Rests
from dsh_sidecar.learning.routes import Routes
from dsh_sidecar.orchestration import reports
from dsh_sidecar.orchestration.lanes import Lanes
from dsh_sidecar.orchestration.ledger import Ledger
from dsh_sidecar.orchestration.logs import PrivateLog
from dsh_sidecar.orchestration.records import Attempt, Clock, Ending, Journaled, Record
from dsh_sidecar.orchestration.terms import Terms, recalled_terms
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Orchestration, Status
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.sage import Decision
from dsh_sidecar.runs.supervisor import Supervisor
from dsh_sidecar.text import duration

KEPT_SECONDS = 7 * 24 * 3600


@dataclass
class Services:
    supervisor: Supervisor
    learning: Learning
    routes: Routes
    lanes: Lanes
    rests: Rests


class Signal:
    """An event that can happen again. Check the condition, then wait."""

    def __init__(self) -> None:
        self.event = anyio.Event()

    def fire(self) -> None:
        self.event.set()
        self.event = anyio.Event()

    async def wait(self) -> None:
        await self.event.wait()


class Context:
    def __init__(
        self, ledger: Ledger, log: PrivateLog, services: Services, on_change: Callable[[], None]
    ) -> None:
        self.ledger = ledger
        self.log = log
        self.services = services
        self.terms: Terms = recalled_terms(ledger.call)
        self.host: Caller | None = None
        self.persistence_fault: str | None = None
        self.finished_at: int | None = None
        self.is_finished = anyio.Event()
        self.is_ending = anyio.Event()
        self.is_released = anyio.Event()
        self.caller_came = Signal()
        self.needs_attention = Signal()
        self._on_change = on_change
        self._working = 0
        self._waiting = 0
        self._counted_until = anyio.current_time()
        self._time_limit = anyio.CancelScope()
        self.expires_at = anyio.current_time() + KEPT_SECONDS
        if ledger.ending:
            self.is_ending.set()

    @property
    def route_id(self) -> str:
        return self.ledger.brief.route_id

    def view(self) -> Orchestration:
        if self.finished_at:
            return reports.view(self.ledger, "finished", self.finished_at)
        return reports.view(self.ledger, "paused" if self._waiting and not self._working else "running", None)

    def elapsed_ms(self) -> float:
        self._count_time()
        return self.ledger.elapsed_ms

    def take_terms(self, terms: Terms, host: Caller | None) -> None:
        self.terms, self.host = terms, host
        self.write(terms.as_call())
        self.check_limits()
        self.caller_came.fire()

    def write(self, *records: Record) -> None:
        """The work goes on when the disk refuses: the result then says that it may not have been saved."""
        self._count_time()
        for record in records:
            self.ledger.apply(record)
        with self.saving():
            self.log.append([*records, Clock(self.ledger.elapsed_ms)])
        if not self.ledger.ending:
            self.expires_at = anyio.current_time() + KEPT_SECONDS
        self._set_time_limit()
        self._on_change()

    def begin_attempt(self, attempt: Attempt) -> Attempt:
        """The attempt as it stands. Only the first call for it writes anything."""
        if attempt.key not in self.ledger.attempts:
            host = self.terms.params.request_id
            self._write_and_journal(
                msgspec.structs.replace(attempt, began_at_ms=self.elapsed_ms(), host=host)
            )
        return self.ledger.attempts[attempt.key]

    def note_cost(self, attempt: Attempt) -> None:
        if attempt.cost != self.ledger.attempts[attempt.key].cost:
            self.write(attempt)
            self.check_limits()

    def end_attempt(self, attempt: Attempt) -> None:
        if attempt.result and attempt.result.latency_ms:
            # It may have gone on while the daemon was down.
            self.ledger.elapsed_ms = max(self.elapsed_ms(), attempt.began_at_ms + attempt.result.latency_ms)
        self._write_and_journal(attempt)
        self.check_limits()

    def finish(self, at: int) -> None:
        self.finished_at = at
        self.is_finished.set()
        self.needs_attention.fire()
        self._on_change()

    def kept(self, events: list[Event]) -> list[Journaled]:
        return [Journaled(events)] if events and self.ledger.call.params.with_events else []

    def end(
        self, status: Status, diagnostic: str | None = None, next_decision: Decision | None = None
    ) -> None:
        """Stops whatever still runs. The first ending stands."""
        if not self.ledger.ending:
            self.write(Ending(status, diagnostic, next_decision))
            self.is_ending.set()
            self.caller_came.fire()

    def check_limits(self) -> None:
        ledger = self.ledger
        if ledger.ending or not ledger.unfinished():
            return
        if ledger.spent >= ledger.budget:
            self.end("failed", f"Stopped at the budget: {ledger.spent:.4g} of {ledger.budget:g} was spent.")
        elif ledger.elapsed_ms >= ledger.deadline_ms:
            self._end_at_deadline()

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
        self._change_working(1)
        try:
            yield
        finally:
            self._change_working(-1)

    async def wait_for_caller(self) -> None:
        self._waiting += 1
        self._on_change()
        try:
            await self.caller_came.wait()
        finally:
            self._waiting -= 1

    async def enforce_time_limits(self) -> None:
        self._set_time_limit()
        with self._time_limit:
            await anyio.sleep_forever()
        # The last step may have ended since the deadline passed.
        if self._working or self.ledger.elapsed_ms >= self.ledger.deadline_ms:
            self._end_at_deadline()
        else:
            self.end("aborted", f"Nobody resumed it within {duration(KEPT_SECONDS * 1000)}.")

    def _write_and_journal(self, attempt: Attempt) -> None:
        event = reports.execution_event(self.route_id, attempt)
        self.write(attempt, *self.kept([event]))
        with self.saving():
            self.services.learning.journal.append([event])

    def _end_at_deadline(self) -> None:
        self.end("failed", f"Stopped at the deadline of {duration(self.ledger.deadline_ms)}.")

    def _change_working(self, change: int) -> None:
        self._count_time()
        self._working += change
        self._set_time_limit()
        self._on_change()

    def _count_time(self) -> None:
        now = anyio.current_time()
        if self._working:
            self.ledger.elapsed_ms += (now - self._counted_until) * 1000
        self._counted_until = now

    def _set_time_limit(self) -> None:
        left = (self.ledger.deadline_ms - self.ledger.elapsed_ms) / 1000
        self._time_limit.deadline = self._counted_until + left if self._working else self.expires_at
