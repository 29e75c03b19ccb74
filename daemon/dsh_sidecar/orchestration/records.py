"""The lines of an orchestration's private log. They hold goals and results, and never a credential."""

from typing import Literal

import msgspec
from msgspec import field

from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Orchestrate, RequirementResult, Status
from dsh_sidecar.protocol.sage import Decision, RouteInput, SageConfig
from dsh_sidecar.sage.evidence import PlanRecord


class Brief(Message, tag=True):
    """The first line. `env_names` are the variables that were taken out of `config`."""

    route_id: str
    learner: str
    request: RouteInput
    config: SageConfig
    env_names: list[str]


class Round(Message, tag=True):
    """The first plan, or a replan."""

    decision: Decision
    plan: PlanRecord


class Call(Message, tag=True):
    """The terms of the latest caller. Without `environ`, no baro run can start until a caller is back."""

    at: int
    params: Orchestrate
    config: SageConfig
    env_names: list[str]
    environ: dict[str, str] | None


class Attempt(Message, tag=True, omit_defaults=True):
    """One agent's try at one requirement. A later line with the same `key` replaces an earlier one.

    `cost` is what has been measured so far, of which `sunk_cost` went to a child lost with its dsh.
    `judged_by` is None when the result says nothing about skill, or when baro's run has taught it.
    `retry` is whom a replan may give the requirement to.
    """

    key: str
    round: int
    requirement: str
    agent_id: str
    is_baro: bool
    began_at_ms: float = 0.0
    host: str | None = None
    run_id: str | None = None
    cost: float | None = None
    sunk_cost: float = 0.0
    result: RequirementResult | None = None
    judged_by: Literal["itself", "evidence"] | None = None
    retry: Literal["anyone", "another", "nobody"] = "anyone"


class Clock(Message, tag=True):
    """The time for which work has been under way."""

    elapsed_ms: float


class Ending(Message, tag=True, omit_defaults=True):
    """Written first, so that work which is being stopped stays stopped after a crash."""

    status: Status
    diagnostic: str | None = None
    next_decision: Decision | None = None


class Journaled(Message, tag=True):
    """Kept for a caller that asked for the events."""

    events: list[Event] = field(default_factory=list)


Record = Brief | Round | Call | Attempt | Clock | Ending | Journaled


def without_credentials(config: SageConfig) -> tuple[SageConfig, list[str]]:
    """`config` without any `env`, and the names that were in them."""
    names = sorted({name for agent in config.agents for name in agent.env})
    agents = [msgspec.structs.replace(agent, env={}) if agent.env else agent for agent in config.agents]
    return msgspec.structs.replace(config, agents=agents), names


def brief_of(route_id: str, learner: str, request: RouteInput, config: SageConfig) -> Brief:
    # A subclass of RouteInput would bring its `config` along.
    bare = RouteInput(request.task, request.bids, request.state)
    return Brief(route_id, learner, bare, *without_credentials(config))
