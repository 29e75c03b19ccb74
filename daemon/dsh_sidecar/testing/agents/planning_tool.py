"""The MCP server through which baro's planner must publish its stories."""

import json
import subprocess
import tomllib

from dsh_sidecar.testing.agents.run import option


def publish(argv: list[str], stories: list[dict[str, object]]) -> None:
    """Where baro gave the agent no such server, it takes the stories from the answer alone."""
    if not (command := _server_command(argv)):
        return
    hello = {
        "protocolVersion": "2024-11-05",
        "capabilities": {},
        "clientInfo": {"name": "scripted", "version": "0"},
    }
    fragment = {"name": "publish_plan_fragment", "arguments": {"fragmentId": "f1", "stories": stories}}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdin
        assert server.stdout
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": fragment},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message and '"isError":true' in (reply := server.stdout.readline()):
                raise SystemExit(f"baro refused the scripted plan: {reply}")


def _server_command(argv: list[str]) -> list[str] | None:
    """From Claude's JSON option, or from Codex's TOML one."""
    servers = json.loads(option(argv, "--mcp-config") or "{}").get("mcpServers", {})
    for word in argv:
        if word.startswith("mcp_servers="):
            servers = tomllib.loads(word)["mcp_servers"]
    return next(([server["command"], *server["args"]] for server in servers.values()), None)
