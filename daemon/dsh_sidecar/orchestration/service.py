"""Puts routing together."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from dsh_sidecar.learning.learners import Learning, cannot_write, open_learning
from dsh_sidecar.learning.rests import Rests
from dsh_sidecar.learning.routes import Routes, new_route_id, route_event
from dsh_sidecar.orchestration.child_step import ChildSteps
from dsh_sidecar.orchestration.driver import Driver
from dsh_sidecar.orchestration.lane_step import LaneSteps
from dsh_sidecar.orchestration.lanes import Lanes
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
from dsh_sidecar.protocol.runs import ListRuns, Run, StartRun
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.runs.supervisor import Supervisor
from dsh_sidecar.sage.validation import check_config
from dsh_sidecar.store import lanes as lane_tables
from dsh_sidecar.store import learning as learning_tables
from dsh_sidecar.store.database import Database


@dataclass
class Routing:
    learning: Learning
    orchestrations: Orchestrations
    _routes: Routes
    _kept: KeptRoutes
    _rests: Rests
    _runs: Supervisor
    _lanes: Lanes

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

    async def delegate(self, start: StartRun, config: SageConfig, submitter_env: Mapping[str, str]) -> Run:
        return await self._lanes.delegate(start, config, submitter_env)

    async def stats(self, query: GetStats) -> Stats:
        if query.config:
            check_config(query.config)
        cards = query.config.agents if query.config else None
        revision, agents = await self.learning.ask(
            query.learner, lambda known: (known.revision, known.learner.statistics(cards))
        )
        learners = await learning_tables.names(self.learning.database)
        return Stats(query.learner, revision, agents, self._rests.current(), learners)

    async def _delegated_lanes(self, route_id: str, session_id: str | None) -> set[str]:
        """Every lane of the route's catalog, if the caller has started baro by itself since it routed."""
        if (routed_at := self._kept.written_at.get(route_id)) is None:
            return set()
        runs = await self._runs.list(ListRuns(session_id=session_id, brief=True))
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
async def open_routing(database: Database, supervisor: Supervisor) -> AsyncIterator[Routing]:
    """Open it before the supervisor re-attaches, and then call `orchestrations.resume()`."""
    folder = database.path.parent / "sage"
    learning = await open_learning(database)
    rests = Rests(await lane_tables.rests(database))
    cards, durations = await lane_tables.cards(database), await lane_tables.durations(database)
    lanes = Lanes(supervisor, learning, rests, cards, durations)
    routes, kept = Routes(learning, rests), KeptRoutes(folder / "plans")
    driver = Driver(LaneSteps(supervisor, lanes, database), ChildSteps(learning, rests), routes, learning)
    logs = PrivateLogs(folder / "orchestrations", days=7)
    async with anyio.create_task_group() as tasks:
        orchestrations = Orchestrations(driver, routes, learning, kept, logs, tasks)
        lanes.card_for_step = orchestrations.card_for_step
        supervisor.on_finish.append(lanes.learn_from)
        supervisor.expect_duration = lanes.expected_ms
        tasks.start_soon(kept.expire)
        try:
            yield Routing(learning, orchestrations, routes, kept, rests, supervisor, lanes)
        finally:
            tasks.cancel_scope.cancel()
