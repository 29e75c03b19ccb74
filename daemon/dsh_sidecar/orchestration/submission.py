"""What a caller brings to a plan: its catalog, baro's settings, and the credentials, in memory only."""

import os
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from dsh_sidecar.clock import now_ms
from dsh_sidecar.orchestration.records import Step, Submitted, plain_part, reread, without_credentials
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.orchestration import Orchestrate
from dsh_sidecar.protocol.rpc import Caller, Submitter
from dsh_sidecar.protocol.sage import Agent, SageConfig, Task
from dsh_sidecar.runs.environment import split_environment
from dsh_sidecar.settings.files import load_config

POLICY_VIOLATION = "SAGE_ORCHESTRATION_POLICY_VIOLATION"


@dataclass(repr=False, frozen=True)
class Submission:
    """`missing` names the variables of `config` and `params` whose values were lost in a restart."""

    params: Orchestrate
    config: SageConfig
    missing: list[str]
    submitter: Submitter | None = None

    @classmethod
    def recalled(cls, record: Submitted) -> "Submission":
        params, config = reread(record.params, Orchestrate), reread(record.config, SageConfig)
        submitter = record.submitter if record.environ is None else Submitter(record.environ)
        return cls(params, config, record.env_names, submitter)

    def record(self) -> Submitted:
        """All of it that may be written down."""
        (config, lane_names), env = without_credentials(self.config), plain_part(self.params.env)
        params = replace(self.params, task=None, bids=[], state=None, config=None, env=env)
        names = sorted({*lane_names, *(self.params.env.keys() - env), *self.missing})
        return Submitted(now_ms(), msgspec.to_builtins(params), config, names, self._storable_submitter())

    def renewed(self, params: Orchestrate, caller: Caller) -> "Submission":
        """A call with only a `routeId` keeps the earlier settings. One that gives `cwd` gives all of baro's anew."""
        before, is_restated = self.params, params.config and params.cwd
        if params.cwd and before.cwd and os.path.realpath(params.cwd) != os.path.realpath(before.cwd):
            raise SidecarError(
                POLICY_VIOLATION, f"This orchestration works in {before.cwd}. Resume it from there."
            )
        if not (params.request_id or params.children):
            # The first caller may still repeat its call, which must not start the work again.
            params = replace(params, request_id=before.request_id)
        if params.cwd is None and before.cwd:
            params = replace(
                before,
                request_id=params.request_id,
                session_id=params.session_id or before.session_id,
                children=params.children,
                with_events=params.with_events,
                config=params.config,
                env=before.env | params.env,
            )
        config = params.config or self.config
        given = {*params.env, *(name for agent in config.agents for name in agent.env)}
        # From a caller that states everything anew, a variable that is absent was removed on purpose.
        missing = [] if is_restated else [name for name in self.missing if name not in given]
        return Submission(params, config, missing, caller.submitter())

    @property
    def caller_id(self) -> str:
        return self.params.session_id or self.config.incumbent_id

    @property
    def can_start_runs(self) -> bool:
        return self.submitter is not None and not self.missing

    def check_credentials(self) -> None:
        if names := ", ".join(self.missing):
            raise SidecarError(
                "ENV_INVALID", f"The values of {names} are not kept. Call again with `config` and `env`."
            )

    def agent(self, agent_id: str) -> Agent | None:
        return next((agent for agent in self.config.agents if agent.agent_id == agent_id), None)

    def permitted(self, step: Step, task: Task) -> Agent:
        """The step's agent. Raises if the catalog has changed against it since the plan was made."""
        agent = self.agent(step.agent_id)
        if agent is None or agent.availability == 0 or agent.is_baro != step.is_baro:
            raise SidecarError(POLICY_VIOLATION, f"The agent {step.agent_id!r} is no longer available.")
        if lacking := ", ".join(sorted(agent.lacks(set(task.required_permissions)))):
            raise SidecarError(
                POLICY_VIOLATION, f"The agent {agent.agent_id!r} has lost these permissions: {lacking}."
            )
        return agent

    def _storable_submitter(self) -> Submitter | None:
        """None if a `passEnv` lets one of its credentials through, since a run would miss that after a restart."""
        if self.submitter and self.params.cwd:
            with suppress(SidecarError):
                file = load_config()
                layers = (self.params, file, *file.repos.values(), *file.lanes.values())
                asked_for = [name for layer in layers for name in layer.pass_env]
                split = split_environment(self.submitter.env, {}, asked_for, pushes=True)
                return None if split.credentials else self.submitter.with_env(split.plain)
        return None
