"""Owns every live orchestration, and answers for the finished ones."""

import builtins
import logging
from collections.abc import AsyncGenerator
from weakref import WeakValueDictionary

import anyio
import msgspec
from anyio.abc import TaskGroup

from dsh_sidecar.clock import now_ms
from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.learning.routes import Routes
from dsh_sidecar.orchestration import child_step, planning, reports
from dsh_sidecar.orchestration.driver import Driver
from dsh_sidecar.orchestration.live import LiveOrchestration
from dsh_sidecar.orchestration.logs import KeptRoutes, PrivateLogs
from dsh_sidecar.orchestration.records import Conclusion, reread
from dsh_sidecar.orchestration.state import State, replay
from dsh_sidecar.orchestration.submission import POLICY_VIOLATION
from dsh_sidecar.protocol.children import ReportUsage
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import (
    Continuation,
    ListOrchestrations,
    Orchestrate,
    Orchestrated,
    Orchestration,
    OrchestrationRef,
)
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.sage import Decision, RouteInput, Task
from dsh_sidecar.runs.feed import KEPT_FINISHED
from dsh_sidecar.sage.validation import check_config
from dsh_sidecar.store import orchestrations as table
from dsh_sidecar.throttle import Throttle

log = logging.getLogger(__name__)

_MAX_LIVE = 200


class Orchestrations:
    """It goes on with what earlier daemons left, so make it after their runs have been re-attached."""

    def __init__(
        self,
        driver: Driver,
        routes: Routes,
        learning: Learning,
        kept: KeptRoutes,
        logs: PrivateLogs,
        tasks: TaskGroup,
    ) -> None:
        self._driver = driver
        self._routes = routes
        self._database, self._journal = learning.database, learning.journal
        self._kept = kept
        self._logs = logs
        self._tasks = tasks
        self._changed = anyio.Event()
        # One that has finished stays until a caller has been given its result.
        self._held: dict[str, LiveOrchestration] = {}
        self._turns: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()
        for route_id in [*logs.written_at]:
            try:
                if state := replay(logs.read(route_id)):
                    self._hold(self._live(state))
                else:
                    logs.delete(route_id)
            except msgspec.ValidationError as error:
                log.error("sage.log_unreadable", extra={"route": route_id, "cause": str(error)})

    async def orchestrate(self, params: Orchestrate, caller: Caller) -> Orchestrated:
        """Lends the orchestration this caller's settings and connection until it ends, or the caller goes."""
        if (params.task is None) == (params.route_id is None):
            raise SidecarError(
                "SAGE_ROUTE_INVALID_INPUT",
                "Give either `task`, for a new plan, or `routeId`, to run or resume one.",
            )
        if params.config:
            check_config(params.config)
        ref = OrchestrationRef(params.route_id, params.request_id)
        async with self._turn("request", ref.request_id), self._turn("route", ref.route_id):
            if held := self._exact(ref):
                await self._join(held, params, caller)
            elif finished := await table.exact(self._database, ref):
                return reports.result_from_view(finished)
            admitted = held or await self._admit(params, caller)
        return admitted if isinstance(admitted, Orchestrated) else await self._wait(admitted, caller)

    async def get(self, ref: OrchestrationRef) -> Orchestration:
        if not (ref.route_id or ref.request_id):
            raise SidecarError("INVALID_PARAMS", "Give the orchestration's `routeId` or `requestId`.")
        prefix = ref.route_id
        found = {each.route_id: each for each in await table.matching(self._database, ref)}
        for route_id, live in self._held.items():
            if (prefix and route_id.startswith(prefix)) or live is self._exact(ref):
                found.setdefault(route_id, live.view())
        if len(found) > 1:
            raise SidecarError("SAGE_ROUTE_AMBIGUOUS", f"{prefix!r} starts several ids. Give more of it.")
        if not found:
            raise SidecarError(
                "SAGE_ROUTE_NOT_FOUND", f"There is no orchestration {prefix or ref.request_id!r}."
            )
        return found.popitem()[1]

    async def cancel(self, ref: OrchestrationRef) -> Orchestration:
        async with self._turn("request", ref.request_id), self._turn("route", ref.route_id):
            live = self._exact(ref)
        if live is None:
            view = await self.get(ref)
            if (live := self._held.get(view.route_id)) is None:
                return view
        live.conclude(Conclusion("aborted", "Cancelled.", cause="cancelled"))
        await live.until(lambda: live.finished_at)
        return live.view()

    async def list(self, query: ListOrchestrations) -> builtins.list[Orchestration]:
        # Taken before the query, so that one which finishes during it is not missed.
        views = [live.view() for live in reversed(self._unfinished())]
        live = {each.route_id: each for each in views if query.session_id in (None, each.session_id)}
        finished = [] if query.live else await table.newest(self._database, query.limit, query.session_id)
        return [*(live | {each.route_id: each for each in finished}).values()][: query.limit]

    async def watch(self) -> AsyncGenerator[builtins.list[Orchestration]]:
        """The live orchestrations and the newest finished ones: now, and then at most once a second."""
        throttle = Throttle(has_just_read=True)
        while True:
            changed = self._changed
            yield await self.list(ListOrchestrations(limit=len(self._unfinished()) + KEPT_FINISHED))
            await throttle.wait(changed)

    def plan(self, route_id: str) -> tuple[Task, Decision] | None:
        """What a call with this id would run or resume."""
        if live := self._held.get(route_id):
            return live.state.task, live.state.rounds[-1].decision
        found = self._kept.find(route_id)
        return (reread(found[0].request, RouteInput).task, found[1].decision) if found else None

    def note_usage(self, report: ReportUsage) -> None:
        live = self._held.get(report.child_key.partition("/")[0])
        if live and (step := live.state.steps.get(report.child_key)) and not step.result:
            live.note_progress(child_step.with_usage(step, report.usage, live.state.submission))

    def check_reportable(self, route_id: str) -> None:
        if self._held.get(route_id) in self._unfinished():
            raise SidecarError(
                "SAGE_ROUTE_OUTCOME_INVALID",
                f"Route {route_id} is still being run. Report it once it has ended.",
            )

    def _live(self, state: State) -> LiveOrchestration:
        return LiveOrchestration(state, self._logs, self._journal, self._announce)

    def _hold(self, live: LiveOrchestration) -> None:
        self._held[live.state.route_id] = live
        self._tasks.start_soon(self._own, live)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _unfinished(self) -> builtins.list[LiveOrchestration]:
        return [live for live in self._held.values() if not live.finished_at]

    def _exact(self, ref: OrchestrationRef) -> LiveOrchestration | None:
        if ref.route_id:
            return self._held.get(ref.route_id)
        calls = self._held.values() if ref.request_id else ()
        return next(
            (each for each in calls if each.state.submission.params.request_id == ref.request_id), None
        )

    def _turn(self, kind: str, name: str | None) -> anyio.Lock:
        """A repeat of a call, or its cancellation, waits until the call has been admitted or refused."""
        return self._turns.setdefault((kind, name), anyio.Lock()) if name else anyio.Lock()

    async def _admit(self, params: Orchestrate, caller: Caller) -> LiveOrchestration | Orchestrated:
        """Starts the plan, unless the answer is `planned` or `self`."""
        state = await planning.first_state(self._routes, self._kept, params, caller)
        live, submission, [first] = self._live(state), state.submission, state.rounds
        events = [reports.round_event(state, first)] if params.task else []
        with live.saving():
            for event in events:
                await self._routes.save(event)
        answer = Orchestrated(
            state.route_id, "planned", [], first.decision, events=events * params.with_events
        )
        if not submission.config.auto_orchestrate:
            with live.saving():
                self._kept.keep(state.brief, first)
        elif planning.stays_with_caller(submission.config, first.decision):
            answer.status, answer.continuation = "self", Continuation("self", submission.caller_id)
            self._kept.delete(state.route_id)
        else:
            await self._driver.check(state, submission)
            if len(self._unfinished()) >= _MAX_LIVE:
                raise SidecarError("QUEUE_FULL", f"{_MAX_LIVE} orchestrations are live already. Cancel some.")
            with live.saving():
                self._logs.append(state.route_id, [state.brief, first])
            live.renew(submission, caller, events)
            self._kept.delete(state.route_id)
            self._hold(live)
            return live
        answer.diagnostic, answer.persistence_uncertain = live.persistence_fault, bool(live.persistence_fault)
        return answer

    async def _join(self, live: LiveOrchestration, params: Orchestrate, caller: Caller) -> None:
        state = live.state

        def takes_over() -> bool:
            if live.host and params.children and params.request_id != state.submission.params.request_id:
                raise SidecarError(
                    POLICY_VIOLATION, "Another call is running this orchestration. Wait for it to end."
                )
            return not state.conclusion and (params.children or not live.host)

        if takes_over():
            await self._driver.check(state, submission := state.submission.renewed(params, caller))
            # Another caller, or the end, may have come meanwhile.
            if takes_over():
                live.renew(submission, caller)

    async def _wait(self, live: LiveOrchestration, caller: Caller) -> Orchestrated:
        state = live.state

        def lacks_credentials() -> bool:
            """A replan can pick a lane whose credentials this caller did not bring."""
            return bool(state.submission.missing) and any(state.step(name).is_baro for name in live.paused)

        async def release() -> None:
            self._release(state.route_id)

        try:
            await live.until(lambda: live.finished_at or (lacks_credentials() and not state.conclusion))
        finally:
            live.lose(caller)
        if not live.finished_at:
            state.submission.check_credentials()
        # Only once the reply is on its way, so that a crash before then does not lose the results.
        caller.attach(release)
        return live.result()

    async def _own(self, live: LiveOrchestration) -> None:
        state = live.state
        try:
            await self._driver.drive(live)
        except Exception:
            log.exception("sage.orchestration_failed", extra={"route": state.route_id})
            words = "The daemon met an unexpected fault. Its log has the details."
            live.conclude(Conclusion("failed", words, cause="fault"))
            live.finish(now_ms(), "Nothing was learned from it.")
        # Whoever is waiting still gets the result of a cancel or an expiry, but nobody will come back for it.
        if state.conclusion and state.conclusion.cause not in ("cancelled", "expired"):
            with anyio.move_on_after(self._logs.seconds_left(state.route_id)):
                while state.route_id in self._held:
                    await self._changed.wait()
        self._release(state.route_id)

    def _release(self, route_id: str) -> None:
        self._held.pop(route_id, None)
        self._logs.delete(route_id)
        self._announce()
