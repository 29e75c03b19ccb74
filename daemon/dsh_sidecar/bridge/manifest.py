"""Generates the shim's manifest.json, so that its tools register while the daemon is down.

Run `python -m dsh_sidecar.bridge.manifest > plugin_shim/manifest.json` after changing a tool.
The shim puts the configured tool name in place of `$TOOL`, and the skills in place of `$SKILLS`.
"""

import json
from typing import Any

import msgspec

from dsh_sidecar.bridge import arguments
from dsh_sidecar.bridge.config import PROVIDER_NAME_PATTERN, PluginConfig
from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES, PROTOCOL_VERSION
from dsh_sidecar.protocol.sage import SMALLEST

_SECTION = (
    "Use the `$TOOL` tool for a coding goal that spans several files or needs more than one coherent "
    "change: baro plans it, implements it with its own agents, verifies it and commits it on a branch. "
    "Keep a single small edit or an investigation for yourself or the ordinary subagent. A run takes 10 to "
    "30 minutes and cannot see this conversation, so give it the whole goal, and set `run_in_background` "
    "when you have other work. Do not edit the repository while it runs. Pass its verdict on as it is: "
    "work that is unverified or failed is not done."
)
# Just after dsh's own guidance on delegation.
_SECTION_ORDER = 2810
# Each tool's id, its name, its arguments, and whether dsh may run it beside other calls.
_TOOLS = (
    ("delegate", "$TOOL", arguments.Delegate, True),
    ("control", "baro_control", arguments.Control, False),
    ("route", "sage_route_task", arguments.Route, True),
    ("orchestrate", "sage_orchestrate_task", arguments.Orchestrate, False),
    ("report", "sage_report_outcome", arguments.Report, False),
)
# Bounds that only keep nonsense out would cost tokens in every request.
_PLAUSIBLE_MAXIMUM = 100


def _for_a_model(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """`schema` without references or unions, which several model providers refuse."""
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        richest = max((each for each in choices if each.get("type") != "null"), key=len)
        return _for_a_model(next((each for each in choices if "$ref" in each), richest) | schema, definitions)
    if reference := schema.pop("$ref", None):
        schema = definitions[reference.rpartition("/")[2]] | schema
    kept = {
        key: value
        for key, value in schema.items()
        if key not in ("title", "propertyNames", "minLength", "maxLength", "maxItems")
        and value not in (None, "", [], {})
        and not (key == "maximum" and value > _PLAUSIBLE_MAXIMUM)
    }
    if kept.get("minimum") == SMALLEST:
        del kept["minimum"]
        kept["exclusiveMinimum"] = 0
    if "enum" in kept:
        kept["type"] = "string"
    if "description" in kept:
        kept["description"] = " ".join(kept["description"].split())
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = _for_a_model(kept[key], definitions)
    if "properties" in kept:
        kept["properties"] = {
            key: _for_a_model(each, definitions) for key, each in kept["properties"].items()
        }
    if schema.get("title") == "Requirement":
        kept["properties"]["skill"]["enum"] = "$SKILLS"
    return kept


def _tool(tool_id: str, name: str, takes: type, concurrent: bool) -> dict[str, Any]:
    schema = msgspec.json.schema(takes)
    parameters = _for_a_model(schema, schema.pop("$defs"))
    return {
        "id": tool_id,
        "name": name,
        "concurrent": concurrent,
        "description": parameters.pop("description"),
        "parameters": parameters,
    }


def manifest_text() -> str:
    defaults = PluginConfig()
    manifest = {
        "protocol": PROTOCOL_VERSION,
        "maxRequestBytes": MAX_REQUEST_BYTES,
        "providerNamePattern": PROVIDER_NAME_PATTERN,
        "defaults": {"providerName": defaults.provider_name, "skills": defaults.skills},
        "section": {"name": "tool:dsh-sidecar", "order": _SECTION_ORDER, "text": _SECTION},
        "tools": [_tool(*tool) for tool in _TOOLS],
    }
    return json.dumps(manifest, indent=2)


if __name__ == "__main__":
    print(manifest_text())
