"""Puts routing together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from dsh_sidecar.lanes.pauses import Pauses
from dsh_sidecar.learning.learners import Learning, cannot_write
from dsh_sidecar.learning.routes import Routes, new_route_id, route_event
from dsh_sidecar.orchestration.child_step import ChildSteps
from dsh_sidecar.orchestration.driver import Driver
from dsh_sidecar.orchestration.lane_step import LaneSteps
from dsh_sidecar.orchestration.logs import KeptRoutes, PrivateLogs
from dsh_sidecar.orchestration.records import Brief, Round, reread
from dsh_sidecar.orchestration.registry import Orchestrations
from dsh_sidecar.protocol.routing import (
    DEFAULT_LEARNER,
    GetStats,
    Reported,
    ReportOutcome,
    Routed,
    RouteTask,
    Stats,
)
from dsh_sidecar.protocol.runs import ListRuns
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.runs.service import Runs
from dsh_sidecar.sage.validation import check_config
from dsh_sidecar.store import learning as learning_tables


@dataclass
class Routing:
    learning: Learning
    orchestrations: Orchestrations
    _routes: Routes
    _kept: KeptRoutes
    _pauses: Pauses
    _runs: Runs

    async def route(self, request: RouteTask) -> Routed:
        route = await self._routes.decide(request.config, request, request.learner)
        route_id = new_route_id()
        event = route_event(route_id, request.task.task_id, request.learner, route.decision, route.plan)
        await self._routes.save(event)
        try:
            self._kept.keep(
                Brief.of(route_id, request.learner, request, request.config),
                Round(route.decision, route.plan),
            )
        except OSError as error:
            raise cannot_write(error) from error
        return Routed(route_id, route.decision, [event] if request.with_events else [])

    async def report(self, report: ReportOutcome, session_id: str | None = None) -> Reported:
        self.orchestrations.check_reportable(report.route_id)
        delegated = await self._delegated_lanes(report.route_id, session_id)
        reported = await self._routes.report(report, delegated)
        self._kept.delete(report.route_id)
        return reported

    async def stats(self, query: GetStats) -> Stats:
        if query.config:
            check_config(query.config)
        cards = query.config.agents if query.config else None
        revision, agents = await self.learning.ask(
            query.learner, lambda known: (known.revision, known.learner.statistics(cards))
        )
        learners = await learning_tables.names(self.learning.database)
        return Stats(query.learner, revision, agents, self._pauses.resting(), learners)

    async def _delegated_lanes(self, route_id: str, session_id: str | None) -> set[str]:
        """Every lane of the route's catalog, if the caller has started baro by itself since it routed."""
        if (routed_at := self._kept.written_at.get(route_id)) is None:
            return set()
        runs = (await self._runs.list(ListRuns(session_id=session_id, brief=True))).runs
        has_delegated = any(
            run.created_at >= int(routed_at * 1000)
            and run.origin.session_id == session_id
            and not run.origin.route_id
            for run in runs
        )
        if has_delegated and (found := self._kept.find(route_id)) and found[0].learner == DEFAULT_LEARNER:
            return {agent.agent_id for agent in reread(found[0].config, SageConfig).agents if agent.is_baro}
        return set()


@asynccontextmanager
async def open_routing(learning: Learning, pauses: Pauses, runs: Runs) -> AsyncIterator[Routing]:
    folder = learning.database.path.parent / "sage"
    routes, kept = Routes(learning, pauses.agent_ids), KeptRoutes(folder / "plans")
    driver = Driver(LaneSteps(runs), ChildSteps(pauses), routes, learning)
    logs = PrivateLogs(folder / "orchestrations", days=7)
    async with anyio.create_task_group() as tasks:
        orchestrations = Orchestrations(driver, routes, learning, kept, logs, tasks)
        tasks.start_soon(kept.expire)
        try:
            yield Routing(learning, orchestrations, routes, kept, pauses, runs)
        finally:
            tasks.cancel_scope.cancel()
