"""Agents that their provider refused: a rate limit or a lost login says nothing of skill, but lasts."""

import aiosqlite
import msgspec

from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.routing import Resting
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.store import lanes as table

_REST_MS = 15 * 60_000


class Rests:
    def __init__(self, saved: list[Resting]) -> None:
        self._rests = {rest.agent_id: rest for rest in saved}

    def current(self) -> list[Resting]:
        # The upper bound ends a rest when the clock has been set back.
        return [rest for rest in self._rests.values() if 0 < rest.until - now_ms() <= _REST_MS]

    def agent_ids(self) -> set[str]:
        return {rest.agent_id for rest in self.current()}

    async def begin(self, tx: aiosqlite.Connection, agent_id: str, cause: str) -> None:
        self._rests[agent_id] = Resting(agent_id, cause, now_ms() + _REST_MS)
        await table.save_rest(tx, self._rests[agent_id])

    async def end(self, tx: aiosqlite.Connection, agent_id: str) -> None:
        if self._rests.pop(agent_id, None):
            await table.delete_rest(tx, agent_id)


def without(config: SageConfig, agent_ids: set[str]) -> SageConfig:
    """The same catalog, with these agents unavailable."""
    if not agent_ids:
        return config
    agents = [
        msgspec.structs.replace(agent, availability=0.0) if agent.agent_id in agent_ids else agent
        for agent in config.agents
    ]
    return msgspec.structs.replace(config, agents=agents)
