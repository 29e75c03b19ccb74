"""Takes an orchestration from wherever its state stands to its end."""

from collections import defaultdict

import anyio
import msgspec

from dsh_sidecar.clock import now_ms
from dsh_sidecar.learning.learners import Learning
from dsh_sidecar.learning.routes import Routes, has_unskilled_owner
from dsh_sidecar.orchestration import planning, reports
from dsh_sidecar.orchestration.child_step import ChildSteps
from dsh_sidecar.orchestration.lane_step import LaneSteps
from dsh_sidecar.orchestration.live import LiveOrchestration
from dsh_sidecar.orchestration.records import SHARE_SPENT, Conclusion, Step
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.orchestration.submission import POLICY_VIOLATION, Submission
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Cause
from dsh_sidecar.store import orchestrations as table
from dsh_sidecar.store.routes import RouteRow


class Driver:
    def __init__(self, lanes: LaneSteps, children: ChildSteps, routes: Routes, learning: Learning) -> None:
        self._lanes = lanes
        self._children = children
        self._routes = routes
        self._learning = learning

    async def check(self, state: State, submission: Submission) -> None:
        """Refuses a caller that cannot run what is left of the plan, before anything starts."""
        if not submission.config.auto_orchestrate:
            raise SidecarError(
                POLICY_VIOLATION, "`autoOrchestrate` is now off. Turn it on to resume, or cancel."
            )
        owners = {step.agent_id for step in state.round_steps() if not (step.result or step.run_id)}
        children = ", ".join(sorted(owners & planning.child_agents(submission.config)))
        if children and not submission.params.children:
            raise SidecarError(
                "SAGE_ORCHESTRATION_UNAVAILABLE",
                f"The plan gives work to {children}, which only dsh can start. Run it from dsh, or use baro lanes.",
            )
        await self._lanes.check(state, submission)

    async def drive(self, live: LiveOrchestration) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(live.keep_time)
            await self._run_round(live)
            while not live.state.conclusion:
                if conclusion := await self._replan(live):
                    live.conclude(conclusion)
                else:
                    await self._run_round(live)
        await self._learn(live)

    async def _run_round(self, live: LiveOrchestration) -> None:
        """Independent requirements in parallel, and one at a time for each agent."""
        state = live.state
        steps = [step for step in state.round_steps() if not step.result]
        has_ended = {step.requirement: anyio.Event() for step in steps}
        turns: dict[str, anyio.Lock] = defaultdict(anyio.Lock)

        async def run_step(name: str) -> None:
            needs = state.requirements[name].depends_on
            for need in has_ended.keys() & needs:
                await has_ended[need].wait()
            step, missing = state.step(name), ", ".join(each for each in needs if not state.is_complete(each))
            if missing and not state.conclusion:
                cause = f"Not started: it depends on {missing}, which did not complete."
                live.end_step(step.undone("blocked", "SAGE_DAG_DEPENDENCY_FAILED", cause))
            else:
                async with turns[step.agent_id]:
                    live.end_step(await (self._lanes.run if step.is_baro else self._run_child)(live, name))
            has_ended[name].set()

        async with anyio.create_task_group() as tasks:
            # After a restart, what was running keeps its agent's turn.
            for step in sorted(steps, key=lambda step: step.key not in state.steps):
                tasks.start_soon(run_step, step.requirement)

    async def _run_child(self, live: LiveOrchestration, name: str) -> Step:
        return await self._lanes.land_for(live, name) or await self._children.run(live, name)

    async def _replan(self, live: LiveOrchestration) -> Conclusion | None:
        """Writes down another round, or says why there is none."""
        state, submission = live.state, live.state.submission
        config, unfinished = submission.config, state.unfinished()
        if conclusion := state.at_limit():
            return conclusion
        if not unfinished:
            return Conclusion("completed")
        final = [
            each
            for name in unfinished
            if state.latest[name].retry == "nobody" and (each := state.result(name))
        ]
        if stopped := ", ".join(each.requirement for each in final if each.status == "aborted"):
            words = f"Somebody stopped {stopped}, so the rest was not planned again."
            return Conclusion("aborted", words, cause="step_stopped")
        if final:
            return _failure(state, "No other plan would mend that.", "no_plan")
        if len(state.rounds) > config.max_replans:
            return _failure(
                state, f"Still not done, and `maxReplans` is {config.max_replans}.", "replans_used"
            )
        try:
            plan = await planning.next_round(
                self._routes, submission, state.remaining_request(), state.brief.learner
            )
        except SidecarError as error:
            return _failure(state, f"No other plan fits what is left. {error.message}", "no_plan")
        if has_unskilled_owner(plan.plan):
            return _failure(state, "No agent with the needed skill is left to try.", "no_plan")
        if not submission.params.children and planning.needs_children(config, plan.decision):
            return Conclusion("replanned", "What is left is best done by the caller.", plan.decision)
        if not state.conclusion:
            event = reports.round_event(state, plan)
            live.write(plan, events=[event])
            with live.saving():
                await self._routes.save(event)
        return state.conclusion

    async def _learn(self, live: LiveOrchestration) -> None:
        """Teaches, and keeps the view. Doing it again after a crash changes nothing."""
        state, finished_at = live.state, now_ms()
        row = RouteRow(state.route_id, state.brief.learner, msgspec.json.encode(reports.whole_plan(state)))
        with live.saving():
            async with self._learning.transaction() as tx:
                await table.add(tx, reports.view(state, finished_at), state.submission.params.request_id)
                events = await self._routes.conclude(tx, row, reports.outcome(state), reports.teaching(state))
            if events:
                live.write(events=events)
        live.finish(finished_at)


def _failure(state: State, words: str, cause: Cause) -> Conclusion:
    """A step that ran out of money, or work that could not land, tells more than the lack of a plan."""
    for result in filter(None, map(state.result, state.unfinished())):
        if result.error_code == SHARE_SPENT:
            return Conclusion(
                "failed", f"{result.requirement} spent its share of the budget. {words}", cause="budget"
            )
        if (result.error_code or "").startswith("LAND_"):
            whose = "of" if result.run_id else "needed by"
            return Conclusion(
                "failed", f"The work {whose} {result.requirement} could not land. {words}", cause="not_landed"
            )
    return Conclusion("failed", words, cause=cause)
