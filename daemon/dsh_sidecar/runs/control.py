"""Pauses and resumes the queue, and gives runs back the credentials that a reboot took."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from dsh_sidecar.lanes.catalog import implied_name, own_lanes, unknown_lane
from dsh_sidecar.lanes.pauses import WHOLE_QUEUE
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.protocol.lanes import LaneList, PauseQueue, ResumeQueue
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.protocol.settings import Lane, RunSettings
from dsh_sidecar.runs.environment import split_environment
from dsh_sidecar.runs.lifecycle import Following, Queued
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.queue import Queue
from dsh_sidecar.runs.records import RunLane
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.settings.files import CurrentConfig
from dsh_sidecar.settings.layers import layer_of, resolve


class QueueControl:
    """`runs` is a live view."""

    def __init__(
        self, runs: Collection[LiveRun], queue: Queue, lanes: Lanes, vault: Vault, config: CurrentConfig
    ) -> None:
        self._runs = runs
        self._queue = queue
        self._lanes = lanes
        self._vault = vault
        self._config = config
        self._of_dsh: dict[str, None] = {}

    async def lanes(self) -> LaneList:
        turns = [run.turn for run in self._runs if run.turn]
        began = {
            name: [turn.began_at for turn in turns if turn.lane == name] for name in await self._known_lanes()
        }
        queued = sum(isinstance(run.course.state, Queued | Following) and not run.turn for run in self._runs)
        return LaneList(
            await self._lanes.reports(began), WHOLE_QUEUE in self._lanes.pauses.current, len(turns), queued
        )

    async def pause(self, wanted: PauseQueue) -> LaneList:
        await self._check_known(wanted.lane)
        await self._lanes.pause(wanted.lane)
        self._queue.advance()
        return await self.lanes()

    async def resume(self, wanted: ResumeQueue, submitter: Submitter) -> LaneList:
        await self._check_known(wanted.lane)
        self._config.reload()
        for run in self._runs:
            self._supply(run, partial(self._on_resuming, run, wanted, submitter), submitter.env)
        await self._lanes.resume(wanted.lane)
        self._queue.advance()
        return await self.lanes()

    def supply(self, settings: RunSettings, submitter: Submitter, agents: Sequence[Agent]) -> None:
        """For the runs that a dsh started, when a dsh connects. What a run still has is left alone."""
        self._of_dsh |= dict.fromkeys(agent.agent_id for agent in own_lanes(agents))
        of_agents = {agent.agent_id: agent.env for agent in agents}

        def lacking(run: LiveRun, lane: RunLane) -> dict[str, str]:
            names = self._vault.lacking(run.run_id, lane.name, lane.credential_names)
            return _only(names, settings.env | of_agents.get(lane.name, {}))

        for run in self._runs:
            if run.request.origin.session_id:
                self._supply(run, partial(lacking, run), submitter.env)
        self._queue.advance()

    def _on_resuming(
        self, run: LiveRun, wanted: ResumeQueue, submitter: Submitter, lane: RunLane
    ) -> dict[str, str]:
        """A login may have failed for want of a key, so a run that waits for one also takes what it never had."""
        given = wanted.env if wanted.lane in (None, lane.name) else {}
        if not run.hold or run.hold.reason != "login":
            return _only(lane.credential_names, given)
        config = self._config.value
        tables = [config, *config.tables_for([run.request.project]), config.lanes.get(lane.name, Lane())]
        withheld = _only(run.request.withheld, submitter.env)
        now_passed = split_environment(withheld, given, resolve(map(layer_of, tables)).pass_env)
        return now_passed.credentials | given

    def _supply(
        self, run: LiveRun, given: Callable[[RunLane], dict[str, str]], inherited: Mapping[str, str]
    ) -> None:
        held = self._vault.of(run.run_id)
        by_lane = {
            lane.name: _only(lane.credential_names, inherited) | held.get(lane.name, {}) | given(lane)
            for lane in run.request.lanes
        }
        if (renewed := {name: values for name, values in by_lane.items() if values}) != held:
            self._vault.put(run.run_id, renewed)

    async def _known_lanes(self) -> list[str]:
        config = self._config.reload()
        in_use = [lane.name for run in self._runs for lane in run.request.lanes]
        paused = [name for name in self._lanes.pauses.current if name != WHOLE_QUEUE]
        # With none declared, each backend that a caller has named in its flags is a lane.
        declared = list(config.lanes) or [implied_name(config.args or []), *await self._lanes.ever_used()]
        return list(dict.fromkeys([*declared, *self._of_dsh, *in_use, *paused]))

    async def _check_known(self, lane: str | None) -> None:
        if lane and lane not in (known := await self._known_lanes()):
            raise unknown_lane(lane, known)


def _only(names: Collection[str], env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in names if name in env}
