"""One requirement, done by a dsh child that the caller starts for us."""

from contextlib import suppress

import anyio
import msgspec

from dsh_sidecar.orchestration import judging, prompts
from dsh_sidecar.orchestration.context import Context
from dsh_sidecar.orchestration.records import Attempt
from dsh_sidecar.protocol.children import CHILD_RUN, CHILD_STOP, ChildError, ChildRef, ChildResult, RunChild
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.sage import Agent

_STOP_SECONDS = 10


class ChildStep:
    """Asks again after each lost connection. The key makes the caller hand back the child it already has."""

    def __init__(self, context: Context, attempt: Attempt, slots: anyio.Semaphore) -> None:
        self._context = context
        self._ledger = context.ledger
        self._planned = attempt
        self._slots = slots

    async def run(self) -> Attempt:
        attempt = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_at_the_end, tasks.cancel_scope)
            attempt = await self._ask_until_answered()
            tasks.cancel_scope.cancel()
        return attempt or judging.stopped(self._attempt)

    @property
    def _attempt(self) -> Attempt:
        return self._ledger.attempts.get(self._planned.key, self._planned)

    async def _stop_at_the_end(self, scope: anyio.CancelScope) -> None:
        await self._context.is_ending.wait()
        # The child's own answer is worth a short wait: it has the final usage, and may even be a result.
        scope.deadline = anyio.current_time() + _STOP_SECONDS
        if not await self._stop():
            scope.cancel()

    async def _stop(self) -> bool:
        """Whether there was a child to stop, and somebody to ask."""
        if self._context.host and self._planned.key in self._ledger.attempts:
            with anyio.move_on_after(_STOP_SECONDS), suppress(SidecarError):
                await self._context.host.request(CHILD_STOP, ChildRef(self._planned.key))
                return True
        return False

    async def _ask_until_answered(self) -> Attempt | None:
        context = self._context
        while not self._ledger.ending:
            if (host := context.host) is None:
                await context.wait_for_caller()
                continue
            async with self._slots:
                if self._ledger.ending or context.host is not host:
                    continue
                try:
                    agent = context.terms.permitted(self._planned, self._ledger.task)
                except SidecarError as error:
                    await self._stop()
                    return judging.ended(self._attempt, "blocked", error.code, error.message)
                if child := await self._ask(host, agent):
                    return await self._judge(agent, child)
            if context.host is host:
                context.host = None
        return None

    async def _ask(self, host: Caller, agent: Agent) -> ChildResult | None:
        """None when the connection is lost."""
        context, call = self._context, self._context.terms.params.request_id
        attempt = context.begin_attempt(self._planned)
        if attempt.host != call:
            # The earlier child went with its dsh. What it used stays spent.
            sunk, now = attempt.cost or 0.0, context.elapsed_ms()
            context.write(msgspec.structs.replace(attempt, host=call, sunk_cost=sunk, began_at_ms=now))
        tools = agent.tool_filter
        request = RunChild(
            child_key=attempt.key,
            request_id=call,
            route_id=context.route_id,
            label=f"sage:{agent.agent_id}:{attempt.requirement}",
            prompt=prompts.child_prompt(self._ledger, attempt.requirement),
            output_schema=prompts.OUTPUT_SCHEMA,
            subagent_provider=agent.subagent_provider,
            max_depth=context.terms.config.max_delegation_depth,
            provider=agent.provider,
            model=agent.model,
            persona=agent.persona,
            tool_filter=tools if tools and (tools.allow or tools.deny) else None,
        )
        try:
            with context.working():
                return await host.request(CHILD_RUN, request)
        except SidecarError as error:
            if error.code == "CLIENT_GONE":
                return None
            return ChildResult("error", started=False, error=ChildError(error.message, error.code))

    async def _judge(self, agent: Agent, child: ChildResult) -> Attempt:
        context = self._context
        attempt = judging.with_usage(self._attempt, child.usage, agent.token_prices)
        latency_ms = round(child.elapsed_ms or context.elapsed_ms() - attempt.began_at_ms)
        if child.stop_reason == "aborted" and self._ledger.ending:
            return judging.stopped(attempt, latency_ms)
        if fault := judging.provider_fault(child):
            with context.saving():
                async with context.services.learning.transaction() as tx:
                    await context.services.rests.begin(tx, agent.agent_id, fault)
        minimum = self._ledger.requirements[attempt.requirement].minimum
        return judging.judge_child(attempt, child, minimum, latency_ms)
