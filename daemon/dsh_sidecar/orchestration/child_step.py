"""One requirement, done by a dsh child that the caller starts for us."""

import re
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import anyio
import msgspec
from msgspec.structs import replace

from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.lanes.pauses import Pauses
from dsh_sidecar.learning.verdicts import token_cost
from dsh_sidecar.orchestration import prompts
from dsh_sidecar.orchestration.live import LiveOrchestration
from dsh_sidecar.orchestration.records import TEXT_BYTES, Step
from dsh_sidecar.orchestration.submission import Submission
from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.children import (
    CHILD_RUN,
    CHILD_STOP,
    ChildError,
    ChildRef,
    ChildResult,
    ChildUsage,
    RunChild,
)
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.protocol.sage import Agent, Fraction
from dsh_sidecar.store.lanes import AgentFault
from dsh_sidecar.text import head_bytes

# dsh allows a session 8 children. Two are left for the agent's own subagents.
_CHILDREN_AT_ONCE = 6
_STOP_SECONDS = 10
_ARTIFACTS = 100
_ARTIFACT_BYTES = 500
# By dsh's error code or the HTTP status. These are the provider's doing, or the set-up's.
_PROVIDER_FAULTS: dict[str | int | None, AgentFault] = {
    **dict.fromkeys(["RATE_LIMIT", "QUOTA", 402, 429], "rate_limit"),
    **dict.fromkeys(["AUTH", "INVALID_CREDENTIAL", "MISSING_CREDENTIAL", 401, 403], "login"),
    **dict.fromkeys(["NO_ADAPTER", "UNKNOWN_MODEL", "TRANSPORT"], "unreachable"),
}
# A code goes into the journal, so it must not be able to carry text.
_CODE = re.compile(r"[A-Z][A-Z0-9_]{0,39}")


class _Claim(Message):
    summary: str
    score: Fraction
    artifacts: list[str] = msgspec.field(default_factory=list)


class ChildSteps:
    def __init__(self, pauses: Pauses) -> None:
        self._pauses = pauses
        self._slots: WeakValueDictionary[str, anyio.Semaphore] = WeakValueDictionary()

    async def run(self, live: LiveOrchestration, name: str) -> Step:
        async def stop_at_the_end() -> None:
            await live.until(lambda: live.state.conclusion)
            # The child's own answer is worth a short wait: it has the final usage, and may even be a result.
            tasks.cancel_scope.deadline = anyio.current_time() + _STOP_SECONDS
            if not await _stop(live, name):
                tasks.cancel_scope.cancel()

        step = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop_at_the_end)
            step = await self._ask_until_answered(live, name)
            tasks.cancel_scope.cancel()
        return step or live.state.stopped(live.state.step(name))

    async def _ask_until_answered(self, live: LiveOrchestration, name: str) -> Step | None:
        """Asks again after each lost connection. The key makes the caller hand back the child it already has."""
        state = live.state
        while not state.conclusion:
            await live.pause_until(name, lambda: live.host)
            session = state.submission.params.session_id or state.route_id
            async with self._slots.setdefault(session, anyio.Semaphore(_CHILDREN_AT_ONCE)):
                if state.conclusion or (host := live.host) is None:
                    continue
                try:
                    agent = state.submission.permitted(state.step(name), state.task)
                except SidecarError as error:
                    await _stop(live, name)
                    return state.step(name).undone("blocked", error.code, error.message)
                if child := await _ask(live, name, host, agent):
                    return _masked(await self._judge(live, name, child))
            live.lose(host)
        return None

    async def _judge(self, live: LiveOrchestration, name: str, child: ChildResult) -> Step:
        step = with_usage(live.state.step(name), child.usage, live.state.submission)
        latency_ms = round(child.elapsed_ms or live.state.elapsed_ms - step.began_at_ms)
        if child.stop_reason == "completed":
            return _judge_claim(step, child.structured, live.state.requirements[name].minimum, latency_ms)
        if child.stop_reason == "aborted":
            if live.state.conclusion:
                return live.state.stopped(step, latency_ms=latency_ms)
            return step.undone("aborted", "SAGE_CHILD_ABORTED", "The child was stopped.", "nobody")
        error = child.error or ChildError()
        if fault := _PROVIDER_FAULTS.get(error.code) or _PROVIDER_FAULTS.get(error.status):
            await self._pauses.rest(step.agent_id, fault)
        elif child.started:
            step = replace(step, judged_by="evidence")
        cause = error.message or f"The child stopped with `{child.stop_reason}` and no result."
        said = f"\nIt said: {child.text}" if child.text else ""
        code = error.code if error.code and _CODE.fullmatch(error.code) else "SAGE_CHILD_FAILED"
        return step.undone("failed", code, cause + said, "another")


def with_usage(step: Step, usage: ChildUsage, submission: Submission) -> Step:
    agent = submission.agent(step.agent_id)
    if not (agent and agent.token_prices) or usage == ChildUsage():
        return step
    return replace(
        step, cost=step.sunk_cost + token_cost(agent.token_prices, *msgspec.structs.astuple(usage))
    )


async def _ask(live: LiveOrchestration, name: str, host: Caller, agent: Agent) -> ChildResult | None:
    """None when the connection is lost."""
    state, tools = live.state, agent.tool_filter
    live.begin_step(step := state.step(name))
    request = RunChild(
        child_key=step.key,
        request_id=state.submission.params.request_id,
        route_id=state.route_id,
        label=f"sage:{agent.agent_id}:{name}",
        prompt=prompts.child_prompt(state, name),
        output_schema=prompts.OUTPUT_SCHEMA,
        subagent_provider=agent.subagent_provider,
        max_depth=state.submission.config.max_delegation_depth,
        provider=agent.provider,
        model=agent.model,
        persona=agent.persona,
        tool_filter=tools if tools and (tools.allow or tools.deny) else None,
    )
    try:
        with live.working():
            return await host.request(CHILD_RUN, request)
    except SidecarError as error:
        if error.code == "CLIENT_GONE":
            return None
        return ChildResult("error", started=False, error=ChildError(error.message, error.code))


async def _stop(live: LiveOrchestration, name: str) -> bool:
    """Whether there was a child to stop, and somebody to ask."""
    if live.host and (key := live.state.step(name).key) in live.state.steps:
        with anyio.move_on_after(_STOP_SECONDS), suppress(SidecarError):
            await live.host.request(CHILD_STOP, ChildRef(key))
            return True
    return False


def _masked(step: Step) -> Step:
    """A child can read any file, and what it says is stored, shown and put into baro's goal."""
    if result := step.result:
        mask = Masker(masking_rules([])).mask_text
        result.summary, result.error = (text and mask(text) for text in (result.summary, result.error))
    return step


def _judge_claim(step: Step, structured: object, minimum: float, latency_ms: float) -> Step:
    try:
        claim = msgspec.convert(structured, _Claim)
    except msgspec.ValidationError as error:
        cause = (
            f"The child's result is not a summary with a score from 0 to 1: {error}. It gave: {structured!r}"
        )
        return replace(step, judged_by="evidence").undone(
            "failed", "SAGE_CHILD_RESULT_INVALID", cause, "another"
        )
    step = replace(step, judged_by="itself")
    artifacts = [head_bytes(each, _ARTIFACT_BYTES) for each in claim.artifacts[:_ARTIFACTS]]
    details: dict[str, Any] = {"score": claim.score, "artifacts": artifacts, "latency_ms": latency_ms}
    if claim.score < minimum:
        cause = f"It scored its own work {claim.score:g}, below the minimum of {minimum:g}: {claim.summary}"
        return step.undone("failed", "SAGE_BELOW_MINIMUM", cause, "another", **details)
    return step.ended("completed", summary=head_bytes(claim.summary, TEXT_BYTES), **details)
