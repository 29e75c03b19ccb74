import json
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import RunId
from dsh_sidecar.cli.output import print_aside, styled
from dsh_sidecar.client.connection import call
from dsh_sidecar.keeper.contract import STDERR
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_GET
from dsh_sidecar.protocol.runs import Run, RunRef
from dsh_sidecar.text import counted, one_line, plain

_TEXT_FIELDS = ("text", "line", "error", "abort_reason", "reason", "message", "reasoning", "pr_url")
_BOOKKEEPING = ("model_usage", "token_progress")


def command(
    run_id: RunId,
    attempt: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only this attempt, counted from 1.")
    ] = None,
    stderr: Annotated[bool, typer.Option("--stderr", help="Print only baro's stderr.")] = False,
    setup: Annotated[bool, typer.Option("--setup", help="Print only the output of `setup`.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Print only the output of `check`.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print only baro's protocol stream, as it was saved.")
    ] = False,
) -> None:
    """Print what each attempt of a run has written so far.

    Example: dsh-sidecar logs 3fa9 --json | jq .type
    """
    run = call(RUN_GET, RunRef(run_id))
    asked = [part for part, is_asked in (("setup", setup), ("stderr", stderr), ("check", check)) if is_asked]
    parts = asked or (["baro"] if as_json else ["setup", "baro", "check"])
    logs = [
        (f"{title}: {part}", part, file)
        for title, stream in _attempts(run, attempt)
        for part in parts
        if (file := _file(stream, part)).exists()
    ]
    if not logs and run.started_at and not Path(run.stream_path).parent.exists():
        raise SidecarError(
            "OUTPUT_GONE",
            f"{run.stream_path} was deleted. `dsh-sidecar show {run_id}` still has the outcome.",
        )
    if not logs:
        print_aside(f"Run {run.run_id} has no such output{'' if run.outcome else ' yet'}.")
    for title, part, file in logs:
        if len(logs) > 1 and not as_json:
            print(styled(plain(f"== {title}"), "bold"))
        _print_log(file, is_stream=part == "baro", as_json=as_json)


def _attempts(run: Run, only: int | None) -> list[tuple[str, Path]]:
    """Each one's title and stream. A run from before attempts has one stream of its own."""
    found = [
        (describe.attempt_title(number, attempt), Path(attempt.stream_path))
        for number, attempt in enumerate(run.attempts, 1)
    ] or [("Attempt 1", Path(run.stream_path))]
    if only and only > len(found):
        raise SidecarError(
            "INVALID_PARAMS", f"Run {run.run_id} has had only {counted(len(found), 'attempt')}."
        )
    return [found[only - 1]] if only else found


def _file(stream: Path, part: str) -> Path:
    return {"baro": stream, "stderr": stream.parent / STDERR}.get(part, stream.parent / part / STDERR)


def _print_log(path: Path, *, is_stream: bool, as_json: bool) -> None:
    with path.open("rb") as file:
        if as_json and not sys.stdout.isatty():
            shutil.copyfileobj(file, sys.stdout.buffer)
            return
        lines = (line.decode(errors="replace").rstrip("\n") for line in file)
        shown = filter(None, map(_readable, lines)) if is_stream and not as_json else lines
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
