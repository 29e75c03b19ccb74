"""Lays settings over one another: the file, the repository's table, the caller, the lane."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import field

from dsh_sidecar.protocol.settings import Invocation, LandPolicy, RunSettings

# A layer as it is stored: only what it sets, under the public names.
Layer = dict[str, Any]

_FLAG = re.compile(r"--?[A-Za-z][^=]*")
_SHORT_FLAGS = {"-m": "--model"}


class Settings(RunSettings, kw_only=True, forbid_unknown_fields=False):
    """What holds for an attempt. The defaults are here and nowhere else."""

    command: str = "baro"
    args: list[str] = field(default_factory=list)
    local_only: bool = True
    dispose_grace_ms: int = 5000
    question_timeout_ms: int = 120_000
    land: LandPolicy = "attended"
    max_attempts: int = 2
    auto_continue: bool = True
    copy_ignored_mb: float = 2000

    @property
    def pushes(self) -> bool:
        return not (self.local_only or "--local-only" in self.args)


def layer_of(written: Invocation) -> Layer:
    """The run settings that `written` sets, whatever else it carries."""
    names = zip(RunSettings.__struct_fields__, RunSettings.__struct_encode_fields__, strict=True)
    values = {key: getattr(written, name, None) for name, key in names}
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def resolve(layers: Iterable[Mapping[str, Any]]) -> Settings:
    """A later value replaces an earlier one, except that flags and variables are replaced one by one."""
    merged: Layer = {"args": [], "env": {}, "passEnv": []}
    for layer in layers:
        merged |= {
            **layer,
            "args": _merge_args(merged["args"], layer.get("args", [])),
            "env": merged["env"] | layer.get("env", {}),
            "passEnv": merged["passEnv"] + layer.get("passEnv", []),
        }
    return msgspec.convert(merged, Settings)


def flag_value(args: list[str], flag: str) -> str | None:
    for name, (first, *values) in _by_flag(args):
        if name == flag:
            return first.partition("=")[2] or next(iter(values), None)
    return None


def _merge_args(earlier: list[str], later: list[str]) -> list[str]:
    replaced = {name for name, _ in _by_flag(later)}
    return [word for name, words in _by_flag(earlier) if name not in replaced for word in words] + later


def _by_flag(args: list[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name with its words: itself, and the values that follow it."""
    groups: list[tuple[str, list[str]]] = []
    for arg in args:
        flag = _FLAG.match(arg)
        if flag or not groups:
            groups.append((_SHORT_FLAGS.get(flag[0], flag[0]) if flag else "", []))
        groups[-1][1].append(arg)
    return groups
