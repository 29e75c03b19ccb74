"""One requirement, done by baro as an ordinary supervised run."""

import anyio
import msgspec

from dsh_sidecar.learning.verdicts import run_cost
from dsh_sidecar.orchestration import judging, prompts
from dsh_sidecar.orchestration.context import Context
from dsh_sidecar.orchestration.records import Attempt
from dsh_sidecar.orchestration.terms import POLICY_VIOLATION
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.protocol.sage import TokenPrices
from dsh_sidecar.store.runs import id_for_request


async def run_baro(context: Context, attempt: Attempt) -> Attempt:
    """The key is the run's `requestId`, so a daemon that restarts finds the run and starts no second one."""
    supervisor, key = context.services.supervisor, attempt.key
    try:
        run_id = attempt.run_id or await id_for_request(context.services.learning.database, key)
        run = await (supervisor.get(run_id) if run_id else _start(context, attempt))
    except SidecarError as error:
        if error.code == POLICY_VIOLATION:
            return judging.ended(attempt, "blocked", error.code, error.message)
        return judging.ended(attempt, "failed", error.code, error.message, "another")
    if run is None:
        return judging.stopped(attempt)
    context.write(msgspec.structs.replace(context.begin_attempt(attempt), run_id=run.run_id))
    lane = context.terms.agent(attempt.agent_id)
    prices = lane.token_prices if lane else None
    with context.working():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_follow_cost, context, key, run.run_id, prices)
            tasks.start_soon(_stop_at_the_end, context, run.run_id)
            run = await supervisor.wait(run.run_id)
            tasks.cancel_scope.cancel()
    return judging.judge_run(context.ledger.attempts[key], run, prices)


async def _start(context: Context, attempt: Attempt) -> Run | None:
    """None if the orchestration ends first."""
    ledger = context.ledger
    while not context.terms.can_start_baro and not ledger.ending:
        context.needs_attention.fire()
        await context.wait_for_caller()
    if ledger.ending:
        return None
    terms, name = context.terms, attempt.requirement
    lane = terms.permitted(attempt, ledger.task)
    label = f"{ledger.task.task_id}: {name}"
    start = terms.run_request(lane, context.route_id, prompts.baro_goal(ledger, name), label, attempt.key)
    context.begin_attempt(attempt)
    with context.saving():
        await context.services.lanes.declare(lane, terms.config)
    return await context.services.supervisor.start(start, terms.environ or {})


async def _follow_cost(context: Context, key: str, run_id: str, prices: TokenPrices | None) -> None:
    def note(runs: list[Run]) -> None:
        for run in runs:
            # A finished run's cost comes with its result, which must not be mistaken for an overrun.
            if not run.outcome:
                context.note_cost(
                    msgspec.structs.replace(context.ledger.attempts[key], cost=run_cost(run, prices))
                )

    with context.services.supervisor.feed.watch(run_id) as watcher:
        note(watcher.snapshot)
        async for update in watcher:
            note(update.runs)


async def _stop_at_the_end(context: Context, run_id: str) -> None:
    await context.is_ending.wait()
    await context.services.supervisor.cancel(run_id)
