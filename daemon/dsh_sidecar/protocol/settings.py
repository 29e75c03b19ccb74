"""The settings of a run. config.toml, a repository's table, dsh's plugin and a caller all use this one schema."""

from typing import Annotated, Literal

from msgspec import Meta, field

from dsh_sidecar.protocol.base import Name, Params
from dsh_sidecar.protocol.sage import TokenPrices

MAX_MS = 31 * 24 * 3600 * 1000
MAX_DOLLARS = 1e9
Wait = Annotated[int, Meta(ge=0, le=MAX_MS)]
Timeout = Annotated[int, Meta(gt=0, le=MAX_MS)]
Dollars = Annotated[float, Meta(gt=0, le=MAX_DOLLARS)]
Count = Annotated[int, Meta(ge=1, le=1000)]
Attempts = Annotated[int, Meta(ge=1, le=10)]
Megabytes = Annotated[float, Meta(ge=0, le=1e9)]
Script = Annotated[str, Meta(max_length=8000, pattern="^[^\\x00]*$")]
LandPolicy = Literal["attended", "always", "never"]


class Invocation(Params, kw_only=True):
    """How baro is called. `passEnv` names, or matches by glob, the credentials that it may inherit."""

    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)
    pass_env: list[Name] = field(default_factory=list)

    def __repr__(self) -> str:
        # `env` holds credentials, and people paste logs into bug reports.
        return f"{type(self).__name__}(env_names={list(self.env)})"


class Lane(Invocation, kw_only=True):
    """A named way to run baro. `tokenPrices`, in dollars, are for a lane that reports tokens but no cost."""

    token_prices: TokenPrices | None = None
    max_runs: Count | None = None


class RunSettings(Invocation, kw_only=True):
    """One layer of settings. What it leaves out comes from the layer below it."""

    local_only: bool | None = None
    dispose_grace_ms: Wait | None = None
    question_timeout_ms: Wait | None = None
    timeout_ms: Timeout | None = None
    max_cost_usd: Dollars | None = None
    base: Name | None = None
    lane: Name | None = None
    setup: Script | None = None
    check: Script | None = None
    land: LandPolicy | None = None
    max_attempts: Attempts | None = None
    auto_continue: bool | None = None
    copy_ignored_mb: Megabytes | None = None
