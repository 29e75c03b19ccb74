"""One requirement, done by baro as an ordinary supervised run."""

import math

import anyio
from msgspec.structs import asdict, replace

from dsh_sidecar.baro.verdict import StopCause
from dsh_sidecar.learning.attempts import Hire
from dsh_sidecar.orchestration import prompts
from dsh_sidecar.orchestration.live import LiveOrchestration
from dsh_sidecar.orchestration.records import SHARE_SPENT, Retry, Step
from dsh_sidecar.orchestration.state import State
from dsh_sidecar.orchestration.submission import POLICY_VIOLATION, Submission
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.runs import LandRun, Origin, Run, StartRun
from dsh_sidecar.protocol.sage import UNNAMED_TASK, default_agents
from dsh_sidecar.protocol.settings import MAX_DOLLARS, MAX_MS, RunSettings
from dsh_sidecar.runs.request import Proposal
from dsh_sidecar.runs.service import Runs
from dsh_sidecar.workspaces.bases import count_uncommitted

_STOP_CAUSES: dict[str | None, StopCause] = {"budget": "cost", "deadline": "timeout"}


class LaneSteps:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def check(self, state: State, submission: Submission) -> None:
        """Raises what would keep a run of this round from starting."""
        for step in state.round_steps():
            lane = submission.agent(step.agent_id)
            if lane and lane.is_baro and not (step.result or step.run_id):
                submission.check_credentials()
                await self._propose(state, submission, step)

    async def run(self, live: LiveOrchestration, name: str) -> Step:
        """The key is the run's `requestId`, so a daemon that restarts finds the run and starts no second one."""
        state = live.state
        try:
            run = await self._runs.started_for(state.step(name).key) or await self._start(live, name)
        except SidecarError as error:
            return _refused(state.step(name), error)
        if run is None:
            return state.stopped(state.step(name))
        live.write(replace(state.step(name), run_id=run.run_id))
        with live.working():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._follow_cost, live, name, run.run_id)
                tasks.start_soon(self._stop_at_the_end, live, run.run_id)
                run = await self._runs.wait(run.run_id)
                tasks.cancel_scope.cancel()
        return _judge(live, replace(state.step(name), cost=run.usage.cost_usd), run)

    async def land_for(self, live: LiveOrchestration, name: str) -> Step | None:
        """A child sees only the checkout, so what it builds on must land first. Returns its step if that fails."""
        state = live.state
        for earlier in state.built_on(name):
            if earlier.run_id and earlier.result and earlier.result.branch:
                await live.pause_until(name, lambda: live.host)
                if state.conclusion:
                    return None
                try:
                    run = await self._runs.land(
                        LandRun(earlier.run_id), state.submission.submitter or Submitter()
                    )
                except SidecarError as error:
                    return _refused(state.step(name), error)
                text = run.outcome and run.outcome.text
                live.write(replace(earlier, result=replace(earlier.result, branch=None, summary=text)))
        return None

    async def _start(self, live: LiveOrchestration, name: str) -> Run | None:
        """None if the orchestration ends first."""
        state = live.state
        await live.pause_until(name, lambda: state.submission.can_start_runs)
        if state.conclusion:
            return None
        submission, step, built_on = state.submission, state.step(name), state.built_on(name)
        submission.permitted(step, state.task)
        start, proposal = await self._propose(state, submission, step)
        own = proposal.settings
        if not all(each.is_baro for each in built_on):
            start.base = "working"
            if own.pushes and await count_uncommitted(proposal.repository, proposal.env):
                start.local_only = True
        if state.conclusion:
            return None
        live.begin_step(step)
        # The run's keeper enforces these, so they hold with no daemon.
        allowance, time_left = state.allowance(name), math.ceil(state.deadline_ms - state.elapsed_ms)
        start.max_cost_usd = min(allowance, own.max_cost_usd or MAX_DOLLARS)
        start.timeout_ms = min(max(time_left, 1), own.timeout_ms or MAX_MS)
        step = replace(state.step(name), allowance=allowance, timeout_ms=start.timeout_ms)
        live.write(replace(step, is_kept_local=own.pushes and bool(start.local_only)))
        return await self._runs.start(
            start,
            submission.submitter or Submitter(),
            submission.config.agents,
            hired=Hire(state.plan_of(step), state.brief.learner),
            on_top_of=[each.run_id for each in built_on if each.run_id],
        )

    async def _propose(self, state: State, submission: Submission, step: Step) -> tuple[StartRun, Proposal]:
        params, task_id = submission.params, state.task.task_id
        if params.cwd is None:
            raise SidecarError(
                "CWD_INVALID", f"The plan gives work to {step.agent_id!r}. Pass `cwd`: where baro runs."
            )
        start = StartRun(
            prompts.baro_goal(state, step.requirement),
            params.cwd,
            label=None if task_id == UNNAMED_TASK else f"{task_id}: {step.requirement}",
            request_id=step.key,
            origin=Origin(session_id=params.session_id, route_id=state.route_id),
            **{
                name: value for name, value in asdict(params).items() if name in RunSettings.__struct_fields__
            },
        )
        # The default agent stands for baro in whatever lane the settings choose.
        if submission.agent(step.agent_id) not in default_agents():
            start.lane = step.agent_id
        return start, await self._runs.check(
            start, submission.submitter or Submitter(), submission.config.agents
        )

    async def _follow_cost(self, live: LiveOrchestration, name: str, run_id: str) -> None:
        def note(runs: list[Run]) -> None:
            # A finished run's cost comes with its result, which may be just within the budget.
            for run in runs:
                if not run.outcome:
                    live.note_progress(replace(live.state.step(name), cost=run.usage.cost_usd))

        with self._runs.feed.watch(run_id) as watcher:
            note(watcher.snapshot)
            async for update in watcher:
                note(update.runs)

    async def _stop_at_the_end(self, live: LiveOrchestration, run_id: str) -> None:
        await live.until(lambda: live.state.conclusion)
        assert live.state.conclusion
        await self._runs.cancel(run_id, _STOP_CAUSES.get(live.state.conclusion.cause, "cancelled"))


def _refused(step: Step, error: SidecarError) -> Step:
    if error.code.startswith("LAND_"):
        words = f"Not started: the work that it depends on could not be brought together. {error.message}"
        return step.undone("blocked", error.code, words, "nobody")
    if error.code == POLICY_VIOLATION or not step.is_baro:
        return step.undone("blocked", error.code, error.message)
    return step.undone("failed", error.code, error.message, "another")


def _why_not_landed(run: Run) -> str | None:
    """None too if it was not meant to land. Without a branch, the work has not even reached the repository."""
    if run.review != "pending":
        return None
    return (run.review_note and run.review_note.code) or (
        None if run.outcome and run.outcome.branch else "LAND_BLOCKED"
    )


def _judge(live: LiveOrchestration, step: Step, run: Run) -> Step:
    assert run.outcome
    state, outcome, latency_ms = live.state, run.outcome, run.outcome.active_ms
    code, text = (outcome.provider_fault or outcome.classification).upper(), outcome.text
    branch = outcome.branch if run.review == "pending" else None
    retry: Retry = "anyone" if outcome.classification == "interrupted" else "another"
    if outcome.classification == "limit_reached":
        if outcome.reason.startswith("timeoutMs"):
            latency_ms = max(latency_ms or 0, step.timeout_ms)
        elif step.allowance and (step.cost or 0) >= step.allowance:
            code = SHARE_SPENT
        # The keeper may have met the orchestration's limit before we did.
        live.note_progress(step, latency_ms)
    if outcome.stop_reason == "completed":
        if not (refusal := _why_not_landed(run)):
            return step.ended(
                "completed",
                1.0,
                verified=outcome.classification != "untested",
                summary=text,
                artifacts=[place for place in (outcome.branch, outcome.pr_url) if place],
                branch=branch,
                latency_ms=latency_ms,
            )
        code = refusal
        # A new run starts from the files as they are now. That mends a clash, and a child's first edits in the way.
        has_met_child = (
            run.base and not run.base.is_snapshot and not all(s.is_baro for s in state.steps.values())
        )
        retry = "anyone" if code != "LAND_BLOCKED" or has_met_child else "nobody"
    elif state.conclusion and outcome.classification in ("cancelled", "limit_reached"):
        return state.stopped(step, branch=branch, latency_ms=latency_ms)
    elif outcome.stop_reason == "aborted":
        return step.undone("aborted", code, text, "nobody", branch=branch, latency_ms=latency_ms)
    return step.undone("failed", code, text, retry, branch=branch, latency_ms=latency_ms)
