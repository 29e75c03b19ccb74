"""The plugin's config, as the user wrote it in a dsh profile."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from dsh_sidecar.protocol.base import Params
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.sage import SageConfig
from dsh_sidecar.protocol.settings import RunSettings
from dsh_sidecar.sage.validation import check_config, explain_invalid

# What model providers accept as a tool's name.
PROVIDER_NAME_PATTERN = "^[A-Za-z0-9_-]{1,64}$"
_WHERE = "Correct the `dsh-sidecar` row in the profile's cordis.patch.yml."

Part = TypeVar("Part", bound=Params)
Request = TypeVar("Request", bound=RunSettings)


class BridgeSettings(Params):
    provider_name: Annotated[str, Meta(pattern=PROVIDER_NAME_PATTERN)] = "baro"
    cwd: str | None = None
    ask_before_run: bool = True
    # The shim reads these two, before it has a daemon to ask.
    sidecar_command: str | list[str] | None = None
    sidecar_socket: str | None = None


@dataclass(frozen=True)
class PluginConfig:
    """One row holds the keys of all three. `run` is the caller's layer of a run's settings."""

    bridge: BridgeSettings
    run: RunSettings
    sage: SageConfig

    def request(self, kind: type[Request], **fields: Any) -> Request:
        """A request with this config's run settings, and with those of `fields` that are set."""
        given = {name: value for name, value in fields.items() if value is not None}
        return kind(**msgspec.structs.asdict(self.run) | given)


def parse_config(written: object) -> PluginConfig:
    if not isinstance(written, dict):
        raise SidecarError("CONFIG_INVALID", f"config: Expected `object`. {_WHERE}")
    known = [
        key for kind in (BridgeSettings, RunSettings, SageConfig) for key in kind.__struct_encode_fields__
    ]
    try:
        if unknown := [key for key in written if key not in known]:
            raise _unknown_key(unknown[0], known)
        config = PluginConfig(
            _part(written, BridgeSettings), _part(written, RunSettings), _part(written, SageConfig)
        )
        check_config(config.sage)
    except SidecarError as error:
        raise SidecarError(error.code, f"{error.message} {_WHERE}", **error.data) from None
    return config


def _part(written: dict[str, object], kind: type[Part]) -> Part:
    try:
        return msgspec.convert(
            {key: written[key] for key in kind.__struct_encode_fields__ if key in written}, kind
        )
    except msgspec.ValidationError as error:
        refusal = explain_invalid(error, root="config")
        code = refusal.code if kind is SageConfig else "CONFIG_INVALID"
        raise SidecarError(code, refusal.message, **refusal.data) from None


def _unknown_key(key: str, known: list[str]) -> SidecarError:
    import difflib  # Only a mistake needs it, and the idle daemon is kept small.

    hint = "".join(f" Did you mean `{name}`?" for name in difflib.get_close_matches(key, known, 1))
    return SidecarError("CONFIG_INVALID", f"config: unknown field `{key}`.{hint}", field="config")
