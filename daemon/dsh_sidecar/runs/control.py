"""Pauses and resumes the queue, and gives runs back the credentials that a reboot took."""

from collections.abc import Callable, Collection, Mapping, Sequence

from dsh_sidecar.lanes.catalog import implied_name, own_lanes, unknown_lane
from dsh_sidecar.lanes.pauses import WHOLE_QUEUE
from dsh_sidecar.lanes.service import Lanes
from dsh_sidecar.protocol.lanes import LaneList, PauseQueue, ResumeQueue
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs.lifecycle import Following, Queued
from dsh_sidecar.runs.live import LiveRun
from dsh_sidecar.runs.queue import Queue
from dsh_sidecar.runs.vault import Vault
from dsh_sidecar.settings.files import CurrentConfig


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
        for run in self._runs:
            self._supply(run, lambda lane: wanted.env if wanted.lane in (None, lane) else {}, submitter.env)
        await self._lanes.resume(wanted.lane)
        self._queue.advance()
        return await self.lanes()

    def supply(self, settings: RunSettings, submitter: Submitter, agents: Sequence[Agent]) -> None:
        """For the runs that a dsh started, when a dsh connects. What a run still has is left alone."""
        self._of_dsh |= dict.fromkeys(agent.agent_id for agent in own_lanes(agents))
        of_agents = {agent.agent_id: agent.env for agent in agents}
        for run in self._runs:
            if run.request.origin.session_id:
                self._supply(
                    run, lambda lane: settings.env | of_agents.get(lane, {}), submitter.env, replaces=False
                )
        self._queue.advance()

    def _supply(
        self,
        run: LiveRun,
        given: Callable[[str], dict[str, str]],
        inherited: Mapping[str, str],
        *,
        replaces: bool = True,
    ) -> None:
        """A run takes only the variables that it was allowed when it was submitted."""
        held, renewed = self._vault.of(run.run_id), {}
        for lane in run.request.lanes:
            own, new = held.get(lane.name, {}), given(lane.name)
            values = {**inherited, **(own | new if replaces else new | own)}
            if credentials := {name: values[name] for name in lane.credential_names if name in values}:
                renewed[lane.name] = credentials
        if renewed != held:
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
