"""Serves the shims of every dsh process that is connected."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import msgspec

from dsh_sidecar.bridge import arguments, sage_tools
from dsh_sidecar.bridge.buttons import press
from dsh_sidecar.bridge.control import control
from dsh_sidecar.bridge.delegation import delegate, provide
from dsh_sidecar.bridge.host import Host, ToolCall
from dsh_sidecar.bridge.inbox import Inbox
from dsh_sidecar.bridge.panel import PanelPublisher, for_a_card
from dsh_sidecar.bridge.shared import Shared
from dsh_sidecar.orchestration.service import Routing
from dsh_sidecar.protocol import dsh
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Caller, Empty
from dsh_sidecar.runs.service import Runs
from dsh_sidecar.sage.validation import explain_invalid
from dsh_sidecar.store.database import Database
from dsh_sidecar.store.deliveries import Deliveries


def _explain_plainly(error: msgspec.ValidationError) -> SidecarError:
    return SidecarError("INVALID_PARAMS", f"{error}. Correct the arguments and call again.")


_Tool = Callable[[ToolCall, Any], Awaitable[dsh.CallResult]]
_TOOLS: dict[dsh.ToolId, tuple[_Tool, type[Any], Callable[[msgspec.ValidationError], SidecarError]]] = {
    "delegate": (delegate, arguments.Delegate, _explain_plainly),
    "provider": (provide, arguments.ProviderRequest, _explain_plainly),
    "control": (control, arguments.Control, _explain_plainly),
    "route": (sage_tools.route, arguments.Route, explain_invalid),
    "orchestrate": (sage_tools.orchestrate, arguments.Orchestrate, explain_invalid),
    "report": (sage_tools.report, arguments.Report, explain_invalid),
}


class Bridge:
    """Each method takes effect before its first `await`, so a shim's messages act in the order sent."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._hosts: dict[Caller, Host] = {}

    async def attach(self, greeting: dsh.Attach, caller: Caller) -> Empty:
        if caller in self._hosts:
            raise SidecarError("INVALID_REQUEST", "This connection is already attached.")
        host = self._hosts[caller] = Host(greeting, caller, self._shared)
        for call_id in greeting.calls:
            self._shared.in_transit.add(caller, call_id, call_id)
        # After a reboot, the runs that dsh started wait for their credentials. A bad config is warned of later.
        with suppress(SidecarError):
            self._shared.runs.supply(host.config.run, caller.submitter(), host.config.sage.agents)
        caller.attach(lambda: self._serve(host))
        return Empty()

    async def change_session(self, change: dsh.SessionChange, caller: Caller) -> Empty:
        jobs = self._host(caller).jobs
        if change.open:
            jobs.sessions.add(change.session_id)
            await jobs.catch_up(change.session_id)
        else:
            jobs.close_session(change.session_id)
        return Empty()

    async def call(self, facts: dsh.ToolRequest, caller: Caller) -> dsh.CallResult:
        call = self._host(caller).open_call(facts)
        tool, takes, explain = _TOOLS[facts.tool]
        try:
            parsed = arguments.parse_arguments(facts.arguments, takes)
        except msgspec.ValidationError as error:
            raise explain(error) from None
        return await tool(call, parsed)

    async def cancel(self, reference: dsh.CallRef, caller: Caller) -> Empty:
        if call := self._host(caller).calls.get(reference.call_id):
            call.cancelled.set()
        return Empty()

    async def leave(self, reference: dsh.CallRef, caller: Caller) -> Empty:
        if call := self._host(caller).calls.get(reference.call_id):
            call.left.set()
        return Empty()

    async def received(self, receipt: dsh.Received, caller: Caller) -> Empty:
        host = self._host(caller)
        call = host.calls.pop(receipt.call_id, None)
        if receipt.settles:
            await self._shared.deliveries.settle(receipt.settles)
        self._shared.in_transit.drop(caller, receipt.call_id)
        if call and call.facts.lineage:
            await host.jobs.catch_up(call.session_id)
        return Empty()

    async def act(self, act: dsh.Act, caller: Caller) -> dsh.Acted:
        run = await press(self._host(caller), act)
        return dsh.Acted(run and for_a_card(run))

    async def read_inbox(self, query: dsh.ReadInbox, caller: Caller) -> dsh.InboxPage:
        page = await self._shared.inbox.page(query.limit)
        return dsh.InboxPage([for_a_card(run) for run in page.runs], page.unseen)

    def _host(self, caller: Caller) -> Host:
        if caller not in self._hosts:
            raise SidecarError(
                "INVALID_REQUEST",
                "The plugin is not attached, and may not match. Run `dsh-sidecar doctor`.",
            )
        return self._hosts[caller]

    async def _serve(self, host: Host) -> None:
        try:
            if warning := host.warning():
                await host.caller.notify(dsh.DSH_WARN, dsh.HostWarning(warning))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(PanelPublisher(host.caller, self._shared).publish)
                tasks.start_soon(host.jobs.follow)
        finally:
            del self._hosts[host.caller]
            self._shared.in_transit.drop_all(host.caller)


@asynccontextmanager
async def open_bridge(database: Database, runs: Runs, routing: Routing) -> AsyncIterator[Bridge]:
    inbox = Inbox(runs, database.path.with_name("dismissed.json"))
    yield Bridge(Shared(runs, routing, Deliveries(database), inbox))
