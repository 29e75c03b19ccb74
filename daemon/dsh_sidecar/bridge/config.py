"""The plugin's config, as the user wrote it in a dsh profile."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.protocol.settings import Dollars, Timeout, Wait
from dsh_sidecar.sage.validation import check_config, explain_invalid

# What model providers accept as a tool's name.
PROVIDER_NAME_PATTERN = "^[A-Za-z0-9_-]{1,64}$"
_WHERE = "Correct the `dsh-sidecar` row in the profile's cordis.patch.yml."


class PluginConfig(SageConfig):
    """SAGE's keys and baro's. What is None falls back on the daemon's config.toml."""

    provider_name: Annotated[str, Meta(pattern=PROVIDER_NAME_PATTERN)] = "baro"
    command: str | None = None
    args: list[str] | None = None
    local_only: bool = True
    cwd: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    dispose_grace_ms: Wait = 5000
    question_timeout_ms: Wait | None = None
    timeout_ms: Timeout | None = None
    max_cost_usd: Dollars | None = None
    ask_before_run: bool = True
    # The shim reads these two, before it has a daemon to ask.
    sidecar_command: str | list[str] | None = None
    sidecar_socket: str | None = None

    def __repr__(self) -> str:
        # `env` holds credentials, and people paste logs into bug reports.
        return f"PluginConfig(provider_name={self.provider_name!r}, env_names={list(self.env)})"

    @property
    def sage(self) -> SageConfig:
        return SageConfig(**{name: getattr(self, name) for name in SageConfig.__struct_fields__})

    @property
    def run_options(self) -> dict[str, Any]:
        """The fields that a run and an orchestration's lanes take as they are."""
        names = "command", "args", "env", "local_only", "dispose_grace_ms", "timeout_ms", "max_cost_usd"
        return {name: getattr(self, name) for name in names}


def parse_config(written: object) -> PluginConfig:
    try:
        config = msgspec.convert(written, PluginConfig)
        check_config(config)
    except msgspec.ValidationError as error:
        raise _explained(error) from None
    except SidecarError as error:
        raise SidecarError(error.code, f"{error.message} {_WHERE}", **error.data) from None
    return config


def _explained(error: msgspec.ValidationError) -> SidecarError:
    import difflib  # Only a mistake needs it, and the idle daemon is kept small.

    refusal = explain_invalid(error, root="config")
    key = re.search(r"`\$\.(\w+)", str(error))
    is_sage_key = key and key[1] in SageConfig.__struct_encode_fields__
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", str(error))
    meant = difflib.get_close_matches(unknown[1], PluginConfig.__struct_encode_fields__, 1) if unknown else []
    message = " ".join([refusal.message, *(f"Did you mean `{name}`?" for name in meant), _WHERE])
    return SidecarError(refusal.code if is_sage_key else "CONFIG_INVALID", message, **refusal.data)
