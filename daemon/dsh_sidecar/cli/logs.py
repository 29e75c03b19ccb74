import json
import os
import shutil
import sys
from typing import Annotated

import typer

from dsh_sidecar.cli.options import RunId
from dsh_sidecar.client.connection import call
from dsh_sidecar.keeper.contract import STDERR
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import one_line, plain

_TEXT_FIELDS = ("text", "line", "error", "abort_reason", "reason", "message", "reasoning", "pr_url")
_BOOKKEEPING = ("model_usage", "token_progress")


def command(
    run_id: RunId,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print baro's protocol stream as it was saved.")
    ] = False,
    stderr: Annotated[bool, typer.Option("--stderr", help="Print baro's stderr instead.")] = False,
) -> None:
    """Print what baro has written so far.

    Example: dsh-sidecar logs 3fa9 --json | jq .type
    """
    path = call("run.get", {"runId": run_id})["streamPath"]
    if stderr:
        path = f"{os.path.dirname(path)}/{STDERR}"
    if not os.path.exists(path):
        raise SidecarError(
            "OUTPUT_GONE", f"{path} was deleted. `dsh-sidecar show {run_id}` still has the outcome."
        )
    with open(path, "rb") as file:
        if as_json and not sys.stdout.isatty():
            shutil.copyfileobj(file, sys.stdout.buffer)
            return
        lines = (line.decode(errors="replace").rstrip("\n") for line in file)
        shown = lines if as_json or stderr else filter(None, map(_readable, lines))
        sys.stdout.writelines(f"{plain(line)}\n" for line in shown)


def _readable(line: str) -> str | None:
    try:
        event = json.loads(line)
        kind = str(event["type"])
    except (ValueError, RecursionError, KeyError, TypeError):
        return one_line(line, 500)
    if kind in _BOOKKEEPING:
        return None
    text = next((str(event[name]) for name in _TEXT_FIELDS if event.get(name)), "")
    if kind not in ("activity", "story_log"):
        text = f"<{kind}> {text}"
    clock = str(event.get("ts", ""))[11:19]
    shown = one_line(f"{clock + 'Z' if clock else '':<9}  {event.get('id', '')!s:<8} {text}", 2000)
    return shown.encode(errors="replace").decode().rstrip()
