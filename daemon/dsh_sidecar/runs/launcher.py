"""What a run's programs are started with: the environment, the limits, and what to mask."""

import shlex
from dataclasses import dataclass

from msgspec import field

from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.protocol.rpc import Submitter
from dsh_sidecar.runs.environment import secrets_in
from dsh_sidecar.runs.jobs import Orders
from dsh_sidecar.settings.layers import Settings
from dsh_sidecar.stored import Stored
from dsh_sidecar.workspaces.environment import environment_in
from dsh_sidecar.workspaces.records import Workspace

# `setup` and `check` are stopped after this long, even in a run with no time limit.
SCRIPT_LIMIT_MS = 3_600_000


class Surroundings(Stored):
    """The submitter without its credentials, and the plain variables that each lane adds."""

    submitter: Submitter = field(default_factory=Submitter)
    added: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(repr=False)
class Launcher:
    """`submitter` has the whole environment, `credentials` included."""

    run_id: str
    settings: Settings
    submitter: Submitter
    credentials: dict[str, str]
    slot: int = 0

    @property
    def env(self) -> dict[str, str]:
        return self.submitter.env

    def masker(self) -> Masker:
        return Masker(masking_rules(secrets_in(self.credentials)))

    def orders(self, argv: list[str], workspace: Workspace, cwd: str, timeout_ms: int | None) -> Orders:
        ours = {"PWD": cwd, "DSH_SIDECAR_RUN_ID": self.run_id, "DSH_SIDECAR_SLOT": str(self.slot)}
        return Orders(
            argv=argv,
            cwd=cwd,
            submitter=self.submitter.with_env(environment_in(workspace, self.env) | ours),
            masking=masking_rules(secrets_in(self.credentials)),
            grace_ms=self.settings.dispose_grace_ms,
            timeout_ms=timeout_ms,
        )

    def script(self, command: str, workspace: Workspace, left_ms: int | None = None) -> Orders:
        """For `setup` and `check`, which run at the top of the workspace."""
        limit = min(left_ms or SCRIPT_LIMIT_MS, SCRIPT_LIMIT_MS)
        return self.orders(["/bin/sh", "-c", command], workspace, workspace.path, limit)


def as_script(checks: list[str], directory: str) -> str:
    """The commands that baro's verification ran in `directory`, as one for the top of the workspace."""
    commands = [f"({check})" for check in checks] if len(checks) > 1 else checks
    return " && ".join(
        [f"cd {shlex.quote(f'./{directory}')}", *commands] if directory and checks else commands
    )
