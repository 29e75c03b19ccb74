"""Takes an orchestration from wherever its ledger stands to its end."""

from collections import defaultdict

import anyio
import msgspec

from dsh_sidecar.clock import now_ms
from dsh_sidecar.learning.routes import has_unskilled_owner, route_event
from dsh_sidecar.orchestration import judging, reports
from dsh_sidecar.orchestration.baro_step import run_baro
from dsh_sidecar.orchestration.child_step import ChildStep
from dsh_sidecar.orchestration.context import Context
from dsh_sidecar.orchestration.planning import needs_children, runnable_route
from dsh_sidecar.orchestration.records import Attempt, Ending, Round
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.store import orchestrations as table
from dsh_sidecar.store.routes import RouteRow


async def drive(context: Context, child_slots: anyio.Semaphore) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(context.enforce_time_limits)
        while True:
            await _Graph(context, child_slots).run()
            if context.ledger.ending or not await _replan(context):
                break
        tasks.cancel_scope.cancel()
    ending = context.ledger.ending
    # The last results can arrive while their work is being stopped at a limit.
    if ending and ending.status == "failed" and not context.ledger.unfinished():
        context.write(Ending("completed", ending.diagnostic))


async def conclude(context: Context) -> None:
    """Learns, and keeps the view. Doing it again after a crash changes nothing."""
    ledger, services, finished_at = context.ledger, context.services, now_ms()
    row = RouteRow(context.route_id, ledger.brief.learner, msgspec.json.encode(reports.whole_plan(ledger)))
    with context.saving():
        async with services.learning.transaction() as tx:
            await table.add(tx, reports.view(ledger, "finished", finished_at), ledger.call.params.request_id)
            events = await services.routes.conclude(tx, row, reports.outcome(ledger), reports.entry(ledger))
        if kept := context.kept(events):
            context.write(*kept)
    context.finish(finished_at)


class _Graph:
    """One round: independent requirements in parallel, and one at a time for each agent."""

    def __init__(self, context: Context, child_slots: anyio.Semaphore) -> None:
        self._context = context
        self._ledger = context.ledger
        self._child_slots = child_slots
        self._steps = self._ledger.rounds[-1].decision.schedule
        self._has_ended = {step.requirement: anyio.Event() for step in self._steps}
        self._turns: dict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def run(self) -> None:
        # After a restart, what was running keeps its agent's turn.
        steps = sorted(self._steps, key=lambda step: self._ledger.current(step.requirement) is None)
        async with anyio.create_task_group() as tasks:
            for step in steps:
                if (attempt := self._ledger.current(step.requirement)) and attempt.result:
                    self._has_ended[step.requirement].set()
                else:
                    tasks.start_soon(self._run_step, step.requirement, step.agent_id)

    async def _run_step(self, name: str, agent_id: str) -> None:
        context, ledger = self._context, self._ledger
        if ledger.current(name) is None:
            for need in ledger.requirements[name].depends_on:
                if need in self._has_ended:
                    await self._has_ended[need].wait()
        attempt = ledger.current(name) or self._planned(name, agent_id)
        missing = [need for need in ledger.requirements[name].depends_on if not ledger.is_complete(need)]
        if missing and not ledger.ending:
            cause = f"Not started: it depends on {', '.join(missing)}, which did not complete."
            context.end_attempt(judging.ended(attempt, "blocked", "SAGE_DAG_DEPENDENCY_FAILED", cause))
        else:
            async with self._turns[agent_id]:
                if attempt.is_baro:
                    context.end_attempt(await run_baro(context, attempt))
                else:
                    context.end_attempt(await ChildStep(context, attempt, self._child_slots).run())
        self._has_ended[name].set()

    def _planned(self, name: str, agent_id: str) -> Attempt:
        number, agent = len(self._ledger.rounds) - 1, self._context.terms.agent(agent_id)
        key = f"{self._context.route_id}/{number}/{self._ledger.positions[name]}"
        return Attempt(key, number, name, agent_id, is_baro=agent is None or agent.is_baro)


async def _replan(context: Context) -> bool:
    """Plans another round, or ends the orchestration."""
    ledger, terms = context.ledger, context.terms
    unfinished = ledger.unfinished()
    if not unfinished:
        context.end("completed")
    elif stopped := [name for name in unfinished if ledger.latest[name].retry == "nobody"]:
        context.end("aborted", f"Somebody stopped {', '.join(stopped)}, so the rest was not planned again.")
    elif len(ledger.rounds) > terms.config.max_replans:
        context.end("failed", f"Still not done, and `maxReplans` is {terms.config.max_replans}.")
    context.check_limits()
    if ledger.ending:
        return False
    try:
        route = await runnable_route(
            context.services.routes,
            terms.config,
            ledger.remaining_request(),
            ledger.brief.learner,
            children=terms.params.children,
        )
    except SidecarError as error:
        context.end("failed", f"No other plan fits what is left. {error.message}")
        return False
    if has_unskilled_owner(route.plan):
        context.end("failed", "No agent with the needed skill is left to try.")
    elif not terms.params.children and needs_children(terms.config, route.decision):
        context.end("replanned", "What is left is best done by the caller.", route.decision)
    if ledger.ending:
        return False
    event = route_event(
        context.route_id, ledger.task.task_id, ledger.brief.learner, route.decision, route.plan
    )
    context.write(Round(route.decision, route.plan), *context.kept([event]))
    with context.saving():
        await context.services.routes.save(event)
    return True
