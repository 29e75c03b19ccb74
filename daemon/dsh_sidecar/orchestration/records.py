"""The lines of an orchestration's private log. They hold goals and results, and never a credential.

Each tag is on users' disks, so it stays as it is whatever its class is called.
"""

from functools import reduce
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from dsh_sidecar.protocol.journal import Event
from dsh_sidecar.protocol.orchestration import Cause, RequirementResult, Status, StepStatus
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.protocol.sage import Decision, RouteInput, SageConfig
from dsh_sidecar.runs.environment import is_credential
from dsh_sidecar.sage.evidence import PlanRecord
from dsh_sidecar.stored import Stored
from dsh_sidecar.text import head_bytes

T = TypeVar("T")

TEXT_BYTES = 16_000
SHARE_SPENT = "SAGE_SHARE_SPENT"
# What a caller sent, under its public names. `reread` gives it a type again.
Sent = dict[str, Any]
# Whom a replan may give a requirement to.
Retry = Literal["anyone", "another", "nobody"]


class Brief(Stored, tag="Brief"):
    """The first line. `env_names` are the variables that were taken out of `config`."""

    route_id: str
    learner: str
    request: Sent
    config: Sent
    env_names: list[str]

    @classmethod
    def of(cls, route_id: str, learner: str, request: RouteInput, config: SageConfig) -> "Brief":
        # A subclass of RouteInput would bring its `config` along.
        bare = RouteInput(request.task, request.bids, request.state)
        return cls(route_id, learner, msgspec.to_builtins(bare), *without_credentials(config))


class Round(Stored, tag="Round"):
    """The first plan, or a replan."""

    decision: Decision
    plan: PlanRecord


class Submitted(Stored, tag="Call"):
    """What the latest caller brought. Without `submitter`, or the first release's `environ`, no run can start."""

    at: int
    params: Sent
    config: Sent
    env_names: list[str]
    submitter: Submitter | None = None
    environ: dict[str, str] | None = None


class Step(Stored, tag="Attempt"):
    """One agent's try at one requirement. A later line with the same `key` replaces an earlier one.

    `host` is the call that started its child. `cost` is what has been measured so far, of which `sunk_cost`
    went to a child lost with its dsh. `judged_by` is None when the result says nothing about skill, or when
    baro's run has taught it. `allowance` is its run's share of the budget.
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
    retry: Retry = "anyone"
    allowance: float = 0.0
    timeout_ms: int = 0
    is_kept_local: bool = False

    def ended(self, status: StepStatus, score: float = 0.0, **details: Any) -> "Step":
        cost = None if self.cost is None else self.cost - self.sunk_cost
        result = RequirementResult(
            self.requirement, self.agent_id, status, score, run_id=self.run_id, cost=cost, **details
        )
        return replace(self, result=result)

    def undone(
        self, status: StepStatus, code: str, error: str, retry: Retry = "anyone", **details: Any
    ) -> "Step":
        step = replace(self, retry=retry)
        return step.ended(status, error_code=code, error=head_bytes(error, TEXT_BYTES), **details)


class TimeWorked(Stored, tag="Clock"):
    elapsed_ms: float


class Conclusion(Stored, tag="Ending"):
    """Written first, so that work which is being stopped stays stopped after a crash."""

    status: Status
    diagnostic: str | None = None
    next_decision: Decision | None = None
    cause: Cause | None = None


class Journaled(Stored, tag="Journaled"):
    """Kept for a caller that asked for the events."""

    events: list[Event]


Record = Brief | Round | Submitted | Step | TimeWorked | Conclusion | Journaled


def plain_part(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_credential(name, value)}


def without_credentials(config: SageConfig) -> tuple[Sent, list[str]]:
    """`config` without the credentials in any `env`, and their names."""
    agents = [replace(agent, env=plain_part(agent.env)) for agent in config.agents]
    names = {name for agent in config.agents for name in agent.env.keys() - plain_part(agent.env)}
    return msgspec.to_builtins(replace(config, agents=agents)), sorted(names)


def reread(sent: Sent, kind: type[T]) -> T:
    """On the wire an unknown key is a mistake. In a log it is another release's, and is skipped."""
    return msgspec.convert(_known(sent, inspect.type_info(kind)), kind)


def _known(value: Any, kind: inspect.Type) -> Any:
    match kind, value:
        case inspect.StructType(fields=fields), dict():
            return {
                f.encode_name: _known(value[f.encode_name], f.type) for f in fields if f.encode_name in value
            }
        case inspect.ListType(item_type=item), list():
            return [_known(each, item) for each in value]
        case inspect.UnionType(types=kinds), _:
            return reduce(_known, kinds, value)
        case inspect.Metadata(type=inner), _:
            return _known(value, inner)
    return value
