"""The plugin's config in dsh's patch files, read as the daemon reads what dsh sends it."""

import json
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from dsh_sidecar.bridge.config import PluginConfig, parse_config
from dsh_sidecar.install.findings import Finding, Status
from dsh_sidecar.install.profiles import dsh_home, readable_profiles
from dsh_sidecar.install.shim import PLUGIN
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.textfile import read_text

_PATCH_FILE = "cordis.patch.yml"


class _Expression(str):
    """A `!!js` value, which only dsh can work out."""


class _Constructor(SafeConstructor):
    pass


_Constructor.add_constructor("tag:yaml.org,2002:js", lambda _, node: _Expression(node.value))


def check_profile_configs() -> Iterator[tuple[Finding, PluginConfig | None]]:
    """One for each row that configures the plugin, in a profile that loads it or in dsh's home."""
    profiles = [profile for profile in readable_profiles(dsh_home()) if profile.loads_plugin()]
    folders = [dsh_home(), *(profile.folder for profile in profiles)] if profiles else []
    for file in filter(Path.exists, (folder / _PATCH_FILE for folder in folders)):
        try:
            written = _written_configs(file)
        except (YAMLError, SidecarError, RecursionError, ValueError) as error:
            # The parser's own text quotes the line, which may hold a credential.
            mark = getattr(error, "problem_mark", None)
            cause = f"it is not valid YAML, at line {mark.line + 1}" if mark else str(error)
            yield Finding("profile", "failure", f"{file}: {cause}", f"edit {file}"), None
        else:
            yield from (_checked(file, config) for config in written)


def _written_configs(file: Path) -> list[object]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    rows = yaml.load(read_text(str(file)))
    if not isinstance(rows, list | None):
        raise ValueError("it must be a list of rows, each starting with `- `")
    return [
        row["config"]
        for row in rows or []
        if isinstance(row, dict) and row.get("id") == PLUGIN and row.get("config")
    ]


def _checked(file: Path, written: object) -> tuple[Finding, PluginConfig | None]:
    unknown = []
    if isinstance(written, dict):
        unknown = [key for key, value in written.items() if _is_computed(key, value)]
        written = {key: value for key, value in written.items() if key not in unknown}
    detail = f"{file} (not checked, being `!!js`: {', '.join(map(str, unknown))})" if unknown else str(file)
    try:
        return Finding("profile", "ok", detail), parse_config(_as_sent(written))
    except SidecarError as error:
        # What was left out may be the very thing that it lacks.
        status: Status = "warning" if {"agents", "incumbentId"} & set(unknown) else "failure"
        return Finding("profile", status, f"{detail}: {error.message}", f"edit {file}"), None


def _is_computed(key: object, value: object) -> bool:
    """Any text will do for a variable, so an expression within `env` stands for its own value."""
    if isinstance(value, dict):
        return key != "env" and any(_is_computed(*item) for item in value.items())
    if isinstance(value, list):
        return any(_is_computed(None, item) for item in value)
    return isinstance(value, _Expression)


def _as_sent(written: object) -> object:
    return json.loads(json.dumps(written, default=str, skipkeys=True))
