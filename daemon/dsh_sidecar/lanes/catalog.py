"""Which lanes a run may use: those of config.toml, and those that dsh declares as agents."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import Agent, TokenPrices, default_agents
from dsh_sidecar.protocol.settings import Lane
from dsh_sidecar.sage.lane_order import Candidate, coding_lanes
from dsh_sidecar.settings.layers import Layer, flag_value, layer_of

[_USUAL_AGENT] = [agent for agent in default_agents() if agent.is_baro]


class Declared(NamedTuple):
    name: str
    layers: Sequence[Layer] = ()
    prices: TokenPrices | None = None
    max_runs: int | None = None
    card: Agent | None = None


def implied_name(args: list[str]) -> str:
    """With no lanes declared, each backend is still learned about apart from the others."""
    return flag_value(args, "--llm") or _USUAL_AGENT.agent_id


def lanes_for(
    configured: Mapping[str, Lane], agents: Sequence[Agent], *, implied: str, named: str | None
) -> list[Declared]:
    """The lane that is `named`, or else all that can take a coding goal."""
    lanes = _declared(configured, agents) or {implied: Declared(implied)}
    if named in lanes:
        return [lanes[named]]
    # The usual agent stands for baro as such, in whatever lanes there are.
    if named not in (None, _USUAL_AGENT.agent_id):
        raise unknown_lane(named, list(lanes))
    available = [Candidate(name, lane.card) for name, lane in lanes.items() if _is_available(lane.card)]
    if not available:
        raise SidecarError(
            "SAGE_ROUTE_NO_ELIGIBLE_AGENT", "Every baro lane has `availability: 0`. Raise it for one of them."
        )
    return [lanes[each.name] for each in coding_lanes(available)]


def own_lanes(agents: Sequence[Agent]) -> list[Agent]:
    """Those that the user declared as lanes, and not the usual agent that every catalog has."""
    return [agent for agent in agents if agent.is_baro and agent != _USUAL_AGENT]


def unknown_lane(name: str | None, known: list[str]) -> SidecarError:
    return SidecarError(
        "LANE_NOT_FOUND",
        f"There is no lane {name!r}. The lanes are: {', '.join(known)}. Add others in config.toml.",
    )


def _declared(configured: Mapping[str, Lane], agents: Sequence[Agent]) -> dict[str, Declared]:
    lanes = {
        name: Declared(name, [layer_of(lane)], lane.token_prices, lane.max_runs)
        for name, lane in configured.items()
    }
    for agent in own_lanes(agents):
        below = lanes.get(agent.agent_id, Declared(agent.agent_id))
        lanes[agent.agent_id] = below._replace(
            layers=[*below.layers, layer_of(Lane(args=agent.args, env=agent.env))],
            prices=agent.token_prices or below.prices,
            card=agent,
        )
    return lanes


def _is_available(card: Agent | None) -> bool:
    return card is None or card.availability > 0
