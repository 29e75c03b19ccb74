"""Generates the shim's manifest.json, so that its tools register while the daemon is down.

Run `python -m dsh_sidecar.bridge.manifest > plugin_shim/manifest.json` after changing a tool.
The shim puts the configured tool name in place of `$TOOL`, and the skills in place of `$SKILLS`.
"""

import json
from typing import Any

import msgspec

from dsh_sidecar.bridge import arguments
from dsh_sidecar.bridge.config import PROVIDER_NAME_PATTERN, BridgeSettings
from dsh_sidecar.protocol.rpc import MAX_REQUEST_BYTES, PROTOCOL_VERSION
from dsh_sidecar.protocol.sage import SageConfig

_SECTION = (
    "Use the `$TOOL` tool for a coding goal that spans several files or needs more than one coherent "
    "change. Keep a single small edit or an investigation for yourself or the ordinary subagent. A run takes "
    "10 to 30 minutes and cannot see this conversation, so give it the whole goal. It works in a private "
    "copy of the repository, so you may keep editing, and runs may overlap. A run that you wait for starts "
    "from your files as they are, and by default lands its work in them. With `run_in_background` it starts "
    "from the last commit, and its work waits on a branch until it is landed, by the user or with "
    "`baro_control`. Pass the verdict on as it is: work that is unverified, failed or not landed is not done."
)
# Just after dsh's own guidance on delegation.
_SECTION_ORDER = 2810
# Each tool's id, its name, its arguments, whether dsh may run it beside other calls, and what code gets back.
_TOOLS: tuple[tuple[str, str, type, bool, list[str]], ...] = (
    ("delegate", "$TOOL", arguments.Delegate, True, ["runId", "classification", "review"]),
    ("control", "baro_control", arguments.Control, False, ["runId", "state", "review"]),
    ("route", "sage_route_task", arguments.Route, True, ["routeId"]),
    ("orchestrate", "sage_orchestrate_task", arguments.Orchestrate, False, ["routeId", "status"]),
    ("report", "sage_report_outcome", arguments.Report, False, []),
)
# Of these types, only the fields that a model can know are advertised. The others are still accepted.
_ADVERTISED = {
    "Route": ["task", "state"],
    "Orchestrate": ["task", "routeId"],
    "Task": ["goal", "requirements", "taskId", "budget", "deadlineMs"],
    "Requirement": ["name", "skill", "description", "dependsOn"],
    "ExecutionState": ["completedRequirements", "failedAgents"],
    "TaskOutcome": ["success", "requirementScores"],
}
# Any other keyword, such as a bound, makes a tool's type `unknown` in code mode.
_KEYWORDS = ("type", "description", "enum", "items", "properties", "required")


def _for_a_model(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """`schema` without references or unions, which several model providers refuse."""
    schema = dict(schema)
    if choices := schema.pop("anyOf", None):
        richest = max((each for each in choices if each.get("type") != "null"), key=len)
        return _for_a_model(next((each for each in choices if "$ref" in each), richest) | schema, definitions)
    if reference := schema.pop("$ref", None):
        # A type's docstring is for readers of the code. Only a field's own description is kept.
        schema = definitions[reference.rpartition("/")[2]] | {"description": ""} | schema
    kept = {key: schema[key] for key in _KEYWORDS if schema.get(key)}
    if "enum" in kept:
        kept["type"] = "string"
    if "items" in kept:
        kept["items"] = _for_a_model(kept["items"], definitions)
    if fields := kept.get("properties"):
        names = _ADVERTISED.get(schema["title"], fields)
        kept["properties"] = {name: _for_a_model(fields[name], definitions) for name in names}
    if schema.get("title") == "Requirement":
        kept["properties"]["skill"]["enum"] = "$SKILLS"
    return kept


def _tool(tool_id: str, name: str, takes: type, concurrent: bool, returns: list[str]) -> dict[str, Any]:
    schema = msgspec.json.schema(takes)
    definitions = schema.pop("$defs")
    texts = {key: {"type": "string"} for key in ["text", *returns]}
    return {
        "id": tool_id,
        "name": name,
        "concurrent": concurrent,
        "description": " ".join(definitions[takes.__name__]["description"].split()),
        "parameters": _for_a_model(schema, definitions),
        "returns": {"type": "object", "properties": texts, "required": ["text"]},
    }


def manifest_text() -> str:
    manifest = {
        "protocol": PROTOCOL_VERSION,
        "maxRequestBytes": MAX_REQUEST_BYTES,
        "providerNamePattern": PROVIDER_NAME_PATTERN,
        "defaults": {"providerName": BridgeSettings().provider_name, "skills": SageConfig().skills},
        "section": {"name": "tool:dsh-sidecar", "order": _SECTION_ORDER, "text": _SECTION},
        "tools": [_tool(*tool) for tool in _TOOLS],
    }
    return json.dumps(manifest, indent=2)


if __name__ == "__main__":
    print(manifest_text())
