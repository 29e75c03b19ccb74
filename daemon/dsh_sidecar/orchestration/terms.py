"""A caller's terms for running a plan: its catalog, baro's settings, and the credentials, in memory only."""

import os
from dataclasses import dataclass

import msgspec

from dsh_sidecar.clock import now_ms
from dsh_sidecar.orchestration.lanes import in_lane
from dsh_sidecar.orchestration.records import Attempt, Call, without_credentials
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Orchestrate
from dsh_sidecar.protocol.runs import Origin, StartRun
from dsh_sidecar.protocol.sage import Agent, SageConfig, Task
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.runs.environment import credentials_in, inherited

POLICY_VIOLATION = "SAGE_ORCHESTRATION_POLICY_VIOLATION"


@dataclass(repr=False)
class Terms:
    """`missing` names the variables of `config` and `params` whose values were lost in a restart."""

    params: Orchestrate
    config: SageConfig
    environ: dict[str, str] | None
    missing: list[str]

    @property
    def can_start_baro(self) -> bool:
        return self.environ is not None and not self.missing

    def check_credentials(self) -> None:
        if names := ", ".join(self.missing):
            raise SidecarError(
                "ENV_INVALID", f"The values of {names} are not kept. Call again with `config` and `env`."
            )

    def agent(self, agent_id: str) -> Agent | None:
        return next((agent for agent in self.config.agents if agent.agent_id == agent_id), None)

    def permitted(self, attempt: Attempt, task: Task) -> Agent:
        """The attempt's agent. Raises if the catalog has changed against it since the plan was made."""
        agent = self.agent(attempt.agent_id)
        if agent is None or agent.availability == 0 or agent.is_baro != attempt.is_baro:
            raise SidecarError(POLICY_VIOLATION, f"The agent {attempt.agent_id!r} is no longer available.")
        if lacking := ", ".join(sorted(set(task.required_permissions) - set(agent.permissions))):
            raise SidecarError(
                POLICY_VIOLATION, f"The agent {agent.agent_id!r} has lost these permissions: {lacking}."
            )
        return agent

    def run_request(self, lane: Agent, route_id: str, goal: str, label: str, key: str | None) -> StartRun:
        params = self.params
        if params.cwd is None:
            raise SidecarError(
                "CWD_INVALID", f"The plan gives work to {lane.agent_id!r}. Pass `cwd`: where baro runs."
            )
        start = StartRun(
            goal,
            params.cwd,
            label=label,
            request_id=key,
            origin=Origin(session_id=params.session_id, route_id=route_id),
            **{name: getattr(params, name) for name in RunSettings.__struct_fields__},
        )
        return in_lane(start, lane)

    def as_call(self) -> Call:
        """All of it that may be written down."""
        config, lane_names = without_credentials(self.config)
        params = msgspec.structs.replace(self.params, task=None, bids=[], state=None, config=None, env={})
        # A proxy's address can hold a password.
        environ = None if credentials_in(self.environ or {}) else self.environ
        return Call(now_ms(), params, config, sorted({*lane_names, *self.params.env, *self.missing}), environ)


def recalled_terms(call: Call) -> Terms:
    return Terms(call.params, call.config, call.environ, call.env_names)


def renewed_terms(earlier: Terms, params: Orchestrate, submitter_env: dict[str, str]) -> Terms:
    """A call with only a `routeId` keeps the earlier settings. One that gives `cwd` gives all of baro's anew."""
    before, is_restated = earlier.params, params.config and params.cwd
    if params.cwd and before.cwd and os.path.realpath(params.cwd) != os.path.realpath(before.cwd):
        raise SidecarError(
            POLICY_VIOLATION, f"This orchestration works in {before.cwd}. Resume it from there."
        )
    if not (params.request_id or params.children):
        # The first caller may still repeat its call, which must not start the work again.
        params = msgspec.structs.replace(params, request_id=before.request_id)
    if params.cwd is None and before.cwd:
        params = msgspec.structs.replace(
            before,
            request_id=params.request_id,
            session_id=params.session_id or before.session_id,
            children=params.children,
            with_events=params.with_events,
            config=params.config,
            env=params.env or before.env,
        )
    config = params.config or earlier.config
    given = {*params.env, *(name for agent in config.agents for name in agent.env)}
    # From a caller that states everything anew, a variable that is absent was removed on purpose.
    missing = [] if is_restated else [name for name in earlier.missing if name not in given]
    return Terms(params, config, inherited(submitter_env), missing)
