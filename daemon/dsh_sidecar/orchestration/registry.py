"""Owns every live orchestration, and answers for the finished ones."""

import builtins
import logging
from collections.abc import AsyncGenerator
from pathlib import Path
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup

from dsh_sidecar.clock import now_ms
from dsh_sidecar.orchestration import admission, driver, judging, reports
from dsh_sidecar.orchestration.context import KEPT_SECONDS, Context, Services, Signal
from dsh_sidecar.orchestration.ledger import Ledger, replay
from dsh_sidecar.orchestration.logs import Plans, PrivateLog, logs_in, seconds_left
from dsh_sidecar.orchestration.planning import check_runnable
from dsh_sidecar.orchestration.terms import POLICY_VIOLATION, renewed_terms
from dsh_sidecar.protocol.children import ReportUsage
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import (
    ListOrchestrations,
    Orchestrate,
    Orchestrated,
    Orchestration,
    OrchestrationRef,
)
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.protocol.sage import Decision, Task
from dsh_sidecar.runs.feed import KEPT_FINISHED
from dsh_sidecar.store import orchestrations as table
from dsh_sidecar.store.lanes import Card
from dsh_sidecar.throttle import Throttle

log = logging.getLogger(__name__)

_MAX_LIVE = 200
# dsh allows a session 8 children. Two are left for the agent's own subagents.
_CHILDREN_AT_ONCE = 6


class Orchestrations:
    def __init__(self, services: Services, plans: Plans, folder: Path, tasks: TaskGroup) -> None:
        self._services = services
        self._database = services.learning.database
        self._plans = plans
        self._folder = folder
        self._tasks = tasks
        self._changed = Signal()
        # One that has finished stays until a caller has been given its result.
        self._held: dict[str, Context] = {}
        self._child_slots: WeakValueDictionary[str, anyio.Semaphore] = WeakValueDictionary()
        self._turns: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()
        for written_at, route_id in logs_in(folder):
            private = PrivateLog(folder, route_id)
            if ledger := replay(private.read()):
                context = self._held[route_id] = Context(ledger, private, services, self._changed.fire)
                context.expires_at = anyio.current_time() + seconds_left(written_at, KEPT_SECONDS)
            else:
                private.delete()

    def resume(self) -> None:
        """Goes on with what earlier daemons left. Call it once, after their runs have been re-attached."""
        for context in self._held.values():
            self._tasks.start_soon(self._own, context)

    async def orchestrate(self, params: Orchestrate, caller: Caller) -> Orchestrated:
        admission.check_params(params)
        ref = OrchestrationRef(params.route_id, params.request_id)
        async with self._turn("request", params.request_id), self._turn("route", params.route_id):
            admitted = self._exact(ref) or await self._admit(params, caller, ref)
        return await self._attend(admitted, params, caller) if isinstance(admitted, Context) else admitted

    async def get(self, ref: OrchestrationRef) -> Orchestration:
        if not (ref.route_id or ref.request_id):
            raise SidecarError("INVALID_PARAMS", "Give the orchestration's `routeId` or `requestId`.")
        prefix = ref.route_id
        found = {each.route_id: each for each in await table.matching(self._database, ref)}
        for route_id, context in self._held.items():
            if (prefix and route_id.startswith(prefix)) or context is self._exact(ref):
                found.setdefault(route_id, context.view())
        if len(found) > 1:
            raise SidecarError("SAGE_ROUTE_AMBIGUOUS", f"{prefix!r} starts several ids. Give more of it.")
        if not found:
            raise SidecarError(
                "SAGE_ROUTE_NOT_FOUND", f"There is no orchestration {prefix or ref.request_id!r}."
            )
        return found.popitem()[1]

    async def cancel(self, ref: OrchestrationRef) -> Orchestration:
        async with self._turn("request", ref.request_id), self._turn("route", ref.route_id):
            context = self._exact(ref)
        if context is None:
            view = await self.get(ref)
            if (context := self._held.get(view.route_id)) is None:
                return view
        if not context.ledger.ending:
            context.end("aborted", "Cancelled.")
            # Whoever is waiting still gets the result, but nobody is expected to come back for it.
            context.expires_at = anyio.current_time()
        await context.is_finished.wait()
        return context.view()

    async def list(self, query: ListOrchestrations) -> builtins.list[Orchestration]:
        # Taken before the query, so that one which finishes during it is not missed.
        live = {
            context.route_id: context.view()
            for context in reversed(self._held.values())
            if not context.finished_at and query.session_id in (None, context.terms.params.session_id)
        }
        finished = [] if query.live else await table.newest(self._database, query.limit, query.session_id)
        return [*(live | {each.route_id: each for each in finished}).values()][: query.limit]

    async def watch(self) -> AsyncGenerator[builtins.list[Orchestration]]:
        """The live orchestrations and the newest finished ones: now, and then at most once a second."""
        throttle = Throttle(has_just_read=True)
        while True:
            changed = self._changed.event
            live = sum(not context.finished_at for context in self._held.values())
            yield await self.list(ListOrchestrations(limit=live + KEPT_FINISHED))
            await throttle.wait(changed)

    def plan(self, route_id: str) -> tuple[Task, Decision] | None:
        """What a call with this id would run or resume."""
        if context := self._held.get(route_id):
            return context.ledger.task, context.ledger.rounds[-1].decision
        found = self._plans.find(route_id)
        return (found[0].request.task, found[1].decision) if found else None

    def note_usage(self, report: ReportUsage) -> None:
        context = self._held.get(report.child_key.partition("/")[0])
        attempt = context.ledger.attempts.get(report.child_key) if context else None
        if context and attempt and not attempt.result and (agent := context.terms.agent(attempt.agent_id)):
            context.note_cost(judging.with_usage(attempt, report.usage, agent.token_prices))

    def check_reportable(self, route_id: str) -> None:
        if (context := self._held.get(route_id)) and not context.finished_at:
            raise SidecarError(
                "SAGE_ROUTE_OUTCOME_INVALID",
                f"Route {route_id} is still being run. Report it once it has ended.",
            )

    def card_for_step(self, run: Run) -> Card | None:
        if context := self._held.get(run.origin.route_id or ""):
            ledger, lane = context.ledger, context.terms.agent(run.origin.lane or "")
            for attempt in ledger.attempts.values():
                # The run's id is written down after it starts, and a crash can come between the two.
                is_starting = attempt.agent_id == run.origin.lane and not (attempt.run_id or attempt.result)
                if attempt.run_id == run.run_id or is_starting:
                    return Card(
                        ledger.brief.learner, ledger.plan_of(attempt), lane.token_prices if lane else None
                    )
        return None

    def _exact(self, ref: OrchestrationRef) -> Context | None:
        if ref.route_id:
            return self._held.get(ref.route_id)
        calls = self._held.values() if ref.request_id else ()
        return next((each for each in calls if each.terms.params.request_id == ref.request_id), None)

    def _turn(self, kind: str, name: str | None) -> anyio.Lock:
        """A repeat of a call, or its cancellation, waits until the call has been admitted or refused."""
        return self._turns.setdefault((kind, name), anyio.Lock()) if name else anyio.Lock()

    async def _admit(
        self, params: Orchestrate, caller: Caller, ref: OrchestrationRef
    ) -> Context | Orchestrated:
        if finished := await table.exact(self._database, ref):
            return reports.result_from_view(finished)
        proposal = await admission.propose(params, caller.environ(), self._services.routes, self._plans)
        if answer := admission.answer_without_running(proposal, self._plans):
            return answer
        if sum(not context.finished_at for context in self._held.values()) >= _MAX_LIVE:
            raise SidecarError("QUEUE_FULL", f"{_MAX_LIVE} orchestrations are live already. Cancel some.")
        ledger = Ledger(proposal.brief, proposal.first, proposal.terms.as_call())
        check_runnable(ledger, proposal.terms, self._services.supervisor, has_host=params.children)
        route_id = ledger.brief.route_id
        context = Context(ledger, PrivateLog(self._folder, route_id), self._services, self._changed.fire)
        context.terms, context.persistence_fault = proposal.terms, proposal.persistence_fault
        with context.saving():
            context.log.append([ledger.brief, proposal.first, ledger.call])
        context.write(*context.kept(proposal.events))
        self._plans.forget(route_id)
        self._held[route_id] = context
        self._tasks.start_soon(self._own, context)
        return context

    async def _attend(self, context: Context, params: Orchestrate, caller: Caller) -> Orchestrated:
        """Lends the orchestration this caller's terms and connection until it ends, or the caller goes."""
        current = context.terms.params
        if context.host and params.children and params.request_id != current.request_id:
            raise SidecarError(
                POLICY_VIOLATION, "Another call is running this orchestration. Wait for it to end."
            )
        if not context.ledger.ending and (params.children or not context.host):
            terms = renewed_terms(context.terms, params, caller.environ())
            check_runnable(context.ledger, terms, self._services.supervisor, has_host=params.children)
            context.take_terms(terms, caller if params.children else None)
        try:
            while not context.finished_at:
                await context.needs_attention.wait()
                # A replan can pick a lane whose credentials this caller did not bring.
                if not context.ledger.ending:
                    context.terms.check_credentials()
        finally:
            if context.host is caller:
                context.host = None

        async def release() -> None:
            self._release(context)

        # Only once the reply is on its way, so that a crash before then does not lose the results.
        caller.attach(release)
        return reports.result(context.ledger, context.persistence_fault)

    async def _own(self, context: Context) -> None:
        session = context.terms.params.session_id or context.route_id
        slots = self._child_slots.setdefault(session, anyio.Semaphore(_CHILDREN_AT_ONCE))
        try:
            await driver.drive(context, slots)
            await driver.conclude(context)
        except Exception:
            log.exception("sage.orchestration_failed", extra={"route": context.route_id})
            context.end("failed", "The daemon met an unexpected fault. Its log has the details.")
            context.persistence_fault = "Nothing was learned from it."
            context.finish(now_ms())
        with anyio.move_on_at(context.expires_at):
            await context.is_released.wait()
        self._release(context)

    def _release(self, context: Context) -> None:
        if self._held.pop(context.route_id, None):
            context.log.delete()
            context.is_released.set()
