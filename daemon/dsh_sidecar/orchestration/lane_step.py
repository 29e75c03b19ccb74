"""One requirement, done by baro as an ordinary supervised run."""

import anyio
from msgspec.structs import replace

from dsh_sidecar.learning.attempts import Hire
from dsh_sidecar.orchestration import prompts
from dsh_sidecar.orchestration.live import LiveOrchestration
from dsh_sidecar.orchestration.records import Step
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.orchestration.submission import POLICY_VIOLATION, Submission
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.runs import Origin, Run, StartRun
from dsh_sidecar.protocol.sage import UNNAMED_TASK
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs.service import Runs


class LaneSteps:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def check(self, state: State, submission: Submission) -> None:
        """Raises what would keep a run of this round from starting."""
        for step in state.round_steps():
            if (
                (lane := submission.agent(step.agent_id))
                and lane.is_baro
                and not (step.result or step.run_id)
            ):
                submission.check_credentials()
                await self._runs.check(
                    _request(state, submission, step),
                    submission.submitter or Submitter(),
                    submission.config.agents,
                )

    async def run(self, live: LiveOrchestration, name: str) -> Step:
        """The key is the run's `requestId`, so a daemon that restarts finds the run and starts no second one."""
        state, step = live.state, live.state.step(name)
        try:
            run = await self._runs.started_for(step.key) or await self._start(live, name)
        except SidecarError as error:
            if error.code == POLICY_VIOLATION:
                return step.undone("blocked", error.code, error.message)
            return step.undone("failed", error.code, error.message, "another")
        if run is None:
            return state.stopped(step)
        live.write(replace(state.step(name), run_id=run.run_id))
        with live.working():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._follow_cost, live, name, run.run_id)
                tasks.start_soon(self._stop_at_the_end, live, run.run_id)
                run = await self._runs.wait(run.run_id)
                tasks.cancel_scope.cancel()
        return _judge(_with_cost(state, name, run), run)

    async def _start(self, live: LiveOrchestration, name: str) -> Run | None:
        """None if the orchestration ends first."""
        state = live.state
        await live.pause_until(name, lambda: state.submission.can_start_runs)
        if state.conclusion:
            return None
        submission, step = state.submission, state.step(name)
        submission.permitted(step, state.task)
        live.begin_step(step)
        return await self._runs.start(
            _request(state, submission, step),
            submission.submitter or Submitter(),
            submission.config.agents,
            hired=Hire(state.plan_of(step), state.brief.learner),
        )

    async def _follow_cost(self, live: LiveOrchestration, name: str, run_id: str) -> None:
        with self._runs.feed.watch(run_id) as watcher:
            for run in watcher.snapshot:
                live.note_cost(_with_cost(live.state, name, run))
            async for update in watcher:
                for run in update.runs:
                    # A finished run's cost comes with its result, which may be just within the budget.
                    if not run.outcome:
                        live.note_cost(_with_cost(live.state, name, run))

    async def _stop_at_the_end(self, live: LiveOrchestration, run_id: str) -> None:
        await live.until(lambda: live.state.conclusion)
        await self._runs.cancel(run_id)


def _with_cost(state: State, name: str, run: Run) -> Step:
    return replace(state.step(name), cost=run.usage.cost_usd)


def _request(state: State, submission: Submission, step: Step) -> StartRun:
    params, task_id = submission.params, state.task.task_id
    if params.cwd is None:
        raise SidecarError(
            "CWD_INVALID", f"The plan gives work to {step.agent_id!r}. Pass `cwd`: where baro runs."
        )
    return StartRun(
        prompts.baro_goal(state, step.requirement),
        params.cwd,
        label=None if task_id == UNNAMED_TASK else f"{task_id}: {step.requirement}",
        request_id=step.key,
        origin=Origin(session_id=params.session_id, route_id=state.route_id),
        lane=step.agent_id,
        **{name: getattr(params, name) for name in RunSettings.__struct_fields__ if name != "lane"},
    )


def _judge(step: Step, run: Run) -> Step:
    assert run.outcome
    outcome, latency_ms = run.outcome, run.outcome.active_ms
    code = (outcome.provider_fault or outcome.classification).upper()
    if outcome.stop_reason == "completed":
        return step.ended(
            "completed",
            1.0,
            verified=outcome.classification != "untested",
            summary=outcome.text,
            artifacts=[place for place in (outcome.branch, outcome.pr_url) if place],
            latency_ms=latency_ms,
        )
    if outcome.stop_reason == "aborted":
        return step.undone("aborted", code, outcome.text, "nobody", latency_ms=latency_ms)
    return step.undone(
        "failed", code, outcome.text, "anyone" if code == "INTERRUPTED" else "another", latency_ms=latency_ms
    )
