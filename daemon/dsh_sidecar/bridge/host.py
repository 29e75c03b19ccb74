"""One dsh process, for as long as its shim is connected."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import anyio

from dsh_sidecar.bridge import guards
from dsh_sidecar.bridge.config import PluginConfig, parse_config
from dsh_sidecar.bridge.jobs import JobBoard
from dsh_sidecar.bridge.shared import Shared
from dsh_sidecar.protocol.dsh import DSH_APPROVE, AskApproval, Attach, ToolRequest
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import PROTOCOL_VERSION, Caller
from dsh_sidecar.protocol.runs import Origin, RetryRun, ReviseRun, Run
from dsh_sidecar.runs.environment import split_environment

T = TypeVar("T")
_Reaction = Callable[[], Awaitable[object]]


class Host:
    def __init__(self, greeting: Attach, caller: Caller, shared: Shared) -> None:
        self.caller = caller
        self.shared = shared
        self.jobs = JobBoard(caller, shared, greeting)
        self.calls: dict[str, ToolCall] = {}
        # By run, the question that `baro_control` last showed.
        self.questions_shown: dict[str, str] = {}
        self._greeting = greeting

    @cached_property
    def config(self) -> PluginConfig:
        """Raises at each use while it is bad, so that every tool call says what is wrong."""
        if self._greeting.protocol != PROTOCOL_VERSION:
            raise SidecarError(
                "PROTOCOL_MISMATCH",
                f"The plugin speaks protocol {self._greeting.protocol} and the daemon {PROTOCOL_VERSION}. "
                "Run `dsh-sidecar setup`, then restart dsh.",
            )
        return parse_config(self._greeting.config)

    @property
    def logs_events(self) -> bool:
        return self.config.sage.session_event_log and self._greeting.can_log_events

    def secrets(self) -> list[str]:
        """Of the credentials that this dsh could have given a run."""
        inherited = self.caller.submitter().env
        given = [self.config.run.env, *(agent.env for agent in self.config.sage.agents)]
        return [*{secret for env in given for secret in split_environment(inherited, env).secrets}]

    def open_call(self, facts: ToolRequest) -> "ToolCall":
        call = self.calls[facts.call_id] = ToolCall(self, facts)
        self.shared.in_transit.add(self.caller, call.id, call.id)
        if self._greeting.calls.get(call.id):
            call.cancelled.set()
        if call.id in self._greeting.left:
            call.left.set()
        return call

    def follow_up_of(
        self, run: Run, request_id: str, *, revision: str | None, lane: str | None = None
    ) -> RetryRun | ReviseRun:
        """A revision of the run, or else a retry, in the background and for the same session."""
        kind = RetryRun if revision is None else partial(ReviseRun, text=revision)
        return kind(
            run.run_id,
            env={name: value for name, value in self.config.run.env.items() if name in run.env_names},
            lane=lane,
            request_id=request_id,
            origin=Origin(run.origin.session_id, background=True),
        )

    async def start_follow_up(self, wanted: RetryRun | ReviseRun) -> Run:
        runs, submitter, agents = self.shared.runs, self.caller.submitter(), self.config.sage.agents
        if isinstance(wanted, RetryRun):
            return await runs.retry(wanted, submitter, agents)
        return await runs.revise(wanted, submitter, agents)

    def warning(self) -> str | None:
        """What the user should hear when dsh starts."""
        try:
            if self.config.sage.session_event_log and not self.logs_events:
                return (
                    "sessionEventLog is ignored: this dsh cannot resume a session that holds a plugin's "
                    "events. They are in the daemon's journal. Upgrade dsh to 0.2.1, or remove the key."
                )
        except SidecarError as error:
            return f"[{error.code}] {error.message}"
        return None


@dataclass
class ToolCall:
    """`cancelled`: the caller wants the work stopped. `left`: it can wait no longer, and the work goes on."""

    host: Host
    facts: ToolRequest
    cancelled: anyio.Event = field(default_factory=anyio.Event)
    left: anyio.Event = field(default_factory=anyio.Event)

    @property
    def id(self) -> str:
        return self.facts.call_id

    @property
    def session_id(self) -> str:
        if not self.facts.lineage:
            raise SidecarError("SESSION_REQUIRED", "Only an agent in a dsh session can call this tool.")
        return self.facts.lineage[0].id

    def question_timeout_ms(self, *, background: bool) -> int | None:
        """With no panel, and the agent blocked in this call, a question would wait for nobody."""
        configured = self.host.config.run.question_timeout_ms
        return 0 if configured is None and not (background or self.facts.audience.browser) else configured

    async def approve(self, reason: str) -> bool:
        """Raises if the person says no. False if the call was cancelled."""
        lineage, audience = self.facts.lineage, self.facts.audience
        if self.host.config.bridge.ask_before_run and guards.needs_approval(lineage, audience):
            # A child may not ask, so the question goes to the person's own session.
            question = AskApproval(self.id, lineage[-1].id, reason)
            outcome = "unasked"
            with suppress(SidecarError):
                outcome = (await self.host.caller.request(DSH_APPROVE, question)).outcome
            if not self.cancelled.is_set():
                guards.check_approval(outcome, lineage, audience)
        return not self.cancelled.is_set()

    async def admit(self, reason: str, route_id: str | None = None) -> bool:
        """Has the work approved, and notes that its outcome is owed. False if the call was cancelled."""
        if not await self.approve(reason):
            return False
        await self.host.shared.deliveries.add(self.id, self.session_id, route_id)
        return True

    async def wait(self, work: Callable[[], Awaitable[T]], *, on_cancel: _Reaction, on_leave: _Reaction) -> T:
        """Awaits `work`, and reacts to what the caller does meanwhile."""

        async def react(event: anyio.Event, reaction: _Reaction) -> None:
            await event.wait()
            # The work may have ended, or been refused, just before.
            with suppress(SidecarError):
                await reaction()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(react, self.cancelled, on_cancel)
                tasks.start_soon(react, self.left, on_leave)
                result = await work()
                tasks.cancel_scope.cancel()
        except* SidecarError as group:
            raise group.exceptions[0] from None
        return result
