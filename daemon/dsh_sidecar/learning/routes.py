"""Deciding a route, and learning from its outcome once."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import aiosqlite
import msgspec
from msgspec import Raw

from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.journal import Event, RouteEvent
from dsh_sidecar.protocol.routing import Reported, ReportOutcome
from dsh_sidecar.protocol.sage import Decision, RouteInput, SageConfig, TaskOutcome
from dsh_sidecar.sage.evidence import SELF_REPORT_WEIGHT, Evidence, PlanRecord
from dsh_sidecar.sage.validation import check_evidence
from dsh_sidecar.store import routes as table
from dsh_sidecar.store.learning import Teaching, revision_in
from dsh_sidecar.store.routes import RouteRow

if TYPE_CHECKING:
    from dsh_sidecar.sage.router import Route

NO_ROUTE = "SAGE_ROUTE_NO_ELIGIBLE_AGENT"


def new_route_id() -> str:
    import uuid  # Loaded with the first route, like numpy, to keep an idle daemon small.

    return str(uuid.uuid4())


def route_event(route_id: str, task_id: str, learner: str, decision: Decision, plan: PlanRecord) -> Event:
    return Event(
        "sage/route", RouteEvent(route_id, task_id, learner, decision, Raw(msgspec.json.encode(plan)))
    )


def has_unskilled_owner(plan: PlanRecord) -> bool:
    return any(step.declared == 0 for step in plan.steps)


def without(config: SageConfig, agent_ids: set[str]) -> SageConfig:
    """The same catalog, with these agents unavailable."""
    if not agent_ids:
        return config
    agents = [
        msgspec.structs.replace(agent, availability=0.0) if agent.agent_id in agent_ids else agent
        for agent in config.agents
    ]
    return msgspec.structs.replace(config, agents=agents)


class Routes:
    def __init__(self, learning: Learning, resting: Callable[[], set[str]]) -> None:
        self._learning = learning
        self._resting = resting

    async def decide(self, config: SageConfig, request: RouteInput, learner: str) -> "Route":
        """Avoids the agents that are resting, unless nobody else can do the task."""
        if resting := self._resting():
            try:
                route = await self._decide(without(config, resting), request, learner)
                if not has_unskilled_owner(route.plan):
                    return route
            except SidecarError as error:
                if error.code != NO_ROUTE:
                    raise
        return await self._decide(config, request, learner)

    async def save(self, event: Event) -> None:
        route: RouteEvent = event.data
        async with self._learning.transaction() as tx:
            await table.save(tx, RouteRow(route.route_id, route.learner, bytes(route.plan)))
            self._learning.journal.append([event])

    async def report(self, report: ReportOutcome, delegated: set[str]) -> Reported:
        """The steps of the `delegated` lanes are left out, because their runs teach for themselves."""
        outcome = report.outcome if isinstance(report.outcome, TaskOutcome) else TaskOutcome(report.outcome)
        row = await self._find(report.route_id)
        plan = self._learning.database.decode(row.plan, PlanRecord)
        evidence = Evidence(plan, outcome)
        check_evidence(evidence)
        if row.provisional:
            await self._check_correctable(row)
        async with self._learning.transaction() as tx:
            # Read again now that no other report can come between.
            row = await self._find(report.route_id)
            if row.revision is not None and not row.provisional:
                return Reported(row.revision, repeated=True)
            teaching = Teaching([evidence])
            if row.provisional:
                claims = self._learning.database.decode(row.provisional, Teaching).provisional
                teaching = Teaching([_scored(claim, evidence) for claim in claims], corrects=True)
            elif delegated.intersection(plan.workers):
                rest = [plan.of_step(step) for step in plan.steps if step.agent_id not in delegated]
                teaching = Teaching([_scored(Evidence(each, TaskOutcome(False)), evidence) for each in rest])
            revision, events = await self._learn(tx, row, outcome, teaching)
        return Reported(revision, corrected=teaching.corrects, events=events if report.with_events else [])

    async def conclude(
        self, tx: aiosqlite.Connection, row: RouteRow, outcome: TaskOutcome, teaching: Teaching
    ) -> list[Event]:
        """Learns from an orchestration, unless that was done before a crash."""
        earlier = await table.find(self._learning.database, row.route_id)
        if earlier and earlier.revision is not None:
            return []
        if teaching.evidence or teaching.provisional:
            return (await self._learn(tx, row, outcome, teaching))[1]
        # baro's runs have taught for themselves, so a report would count them twice.
        row.revision = await revision_in(tx, row.learner)
        await table.update(tx, row)
        return []

    async def _decide(self, config: SageConfig, request: RouteInput, learner: str) -> "Route":
        return await self._learning.decide(learner, lambda known: known.route(config, request))

    async def _learn(
        self, tx: aiosqlite.Connection, row: RouteRow, outcome: TaskOutcome, teaching: Teaching
    ) -> tuple[int, list[Event]]:
        revision, events = await self._learning.record(tx, row.learner, row.route_id, outcome, teaching)
        provisional = msgspec.json.encode(teaching) if teaching.provisional else None
        await table.update(tx, RouteRow(row.route_id, row.learner, row.plan, revision, provisional))
        self._learning.journal.append(events)
        return revision, events

    async def _find(self, route_id: str) -> RouteRow:
        if row := await table.find(self._learning.database, route_id):
            return row
        raise SidecarError(
            "SAGE_ROUTE_NOT_FOUND",
            f"There is no route {route_id!r} among the recent ones. Give the whole `routeId` that routing returned.",
        )

    async def _check_correctable(self, row: RouteRow) -> None:
        is_open = await self._learning.ask(row.learner, lambda known: row.route_id in known.open_lessons)
        # The same correction may have been made meanwhile, and a repeat is no error.
        if not is_open and (await self._find(row.route_id)).provisional:
            raise SidecarError(
                "SAGE_ROUTE_OUTCOME_INVALID",
                f"Route {row.route_id} can no longer be corrected: it is too old, or its learner has been "
                "reset or replaced since. Nothing was changed.",
            )


def _scored(part: Evidence, report: Evidence) -> Evidence:
    """One step's evidence with the score that the whole task's report gives it, and its own cost and time."""
    [step] = part.plan.steps
    score = report.score_of(step)
    weight = 1.0
    if score is None:
        score = float(report.outcome.success)
        if score < 1:
            # Any of the steps may be the one that let the task down.
            weight = max(SELF_REPORT_WEIGHT, 1 / len(report.plan.steps))
    return Evidence(part.plan, msgspec.structs.replace(part.outcome, success=score), weight)
