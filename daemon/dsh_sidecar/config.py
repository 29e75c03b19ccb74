"""The daemon's settings, from config.toml."""

import os
from typing import Annotated

import msgspec
from msgspec import Meta, field

from dsh_sidecar import paths
from dsh_sidecar.protocol.base import Params
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Dollars, Timeout, Wait
from dsh_sidecar.textfile import read_text

_Count = Annotated[int, Meta(ge=1, le=1000)]
_Amount = Annotated[float, Meta(gt=0, le=1e9)]


class Config(Params):
    command: str = "baro"
    args: list[str] = field(default_factory=list)
    max_runs: _Count = 4
    max_queued: _Count = 200
    question_timeout_ms: Wait = 120_000
    timeout_ms: Timeout | None = None
    max_cost_usd: Dollars | None = None
    stall_warning_ms: Timeout = 600_000
    exit_timeout_ms: Timeout = 30_000
    max_output_mb: _Amount = 1000
    retention_days: _Amount = 90
    retention_mb: _Amount = 5000
    notify: list[str] = field(default_factory=list)


def load_config() -> Config:
    path = paths.config_file()
    if not os.path.exists(path):
        return Config()
    try:
        return msgspec.toml.decode(read_text(path), type=Config)
    except msgspec.DecodeError as error:
        keys = ", ".join(Config.__struct_encode_fields__)
        advice = f"The keys are: {keys}." if "unknown field" in str(error) else "Correct it and try again."
        raise SidecarError("CONFIG_INVALID", f"{path}: {error}. {advice}") from None
