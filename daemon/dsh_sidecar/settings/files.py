"""config.toml: the lowest layer of every run's settings, the lanes, and the daemon's own limits."""

import os
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, field

from dsh_sidecar import paths
from dsh_sidecar.protocol.base import Name
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.settings import Count, LandPolicy, Lane, RunSettings, Timeout
from dsh_sidecar.textfile import read_text

_Amount = Annotated[float, Meta(gt=0, le=1e9)]


class Config(RunSettings):
    max_runs: Count = 4
    max_queued: Count = 200
    stall_warning_ms: Timeout = 600_000
    exit_timeout_ms: Timeout = 30_000
    max_output_mb: _Amount = 1000
    retention_days: _Amount = 90
    retention_mb: _Amount = 5000
    notify: list[str] = field(default_factory=list)
    keep_awake: bool = False
    lanes: dict[Name, Lane] = field(default_factory=dict)
    repos: dict[str, RunSettings] = field(default_factory=dict)

    def tables_for(self, directories: list[str]) -> list[RunSettings]:
        """The `[repos]` tables that name these real paths, in the order of the paths."""
        named = [(os.path.realpath(os.path.expanduser(key)), table) for key, table in self.repos.items()]
        return [table for each in dict.fromkeys(directories) for path, table in named if path == each]


def load_config() -> Config:
    path = paths.config_file()
    if not os.path.exists(path):
        return Config()
    try:
        config = _checked(msgspec.toml.decode(read_text(path)))
    except msgspec.DecodeError as error:
        raise SidecarError("CONFIG_INVALID", f"{path}: {error}. Correct it and try again.") from None
    return config


def _checked(written: dict[str, object]) -> Config:
    # Each table is checked by itself first, because msgspec's own errors leave out a table's name.
    for group, kind in (("lanes", Lane), ("repos", RunSettings)):
        if isinstance(tables := written.get(group), dict):
            for name, table in tables.items():
                _converted(table, kind, f'in [{group}."{name}"]: ')
    config = _converted(written, Config, "")
    assert isinstance(config, Config)
    if relative := [key for key in config.repos if not os.path.isabs(os.path.expanduser(key))]:
        raise msgspec.ValidationError(f'[repos."{relative[0]}"] must name a path that starts with / or ~')
    return config


def _converted(table: object, kind: type[msgspec.Struct], place: str) -> msgspec.Struct:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        keys = f". The keys are: {', '.join(sorted(kind.__struct_encode_fields__))}"
        policies = f". It is one of: {', '.join(get_args(LandPolicy))}"
        choices = keys if "unknown field" in str(error) else policies if "$.land`" in str(error) else ""
        raise msgspec.ValidationError(f"{place}{error}{choices}") from None


class CurrentConfig:
    """The file as it was last read. It is read again for each new run."""

    def __init__(self) -> None:
        self.value = load_config()

    def reload(self) -> Config:
        self.value = load_config()
        return self.value
