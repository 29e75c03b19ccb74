"""Runs the user's `notify` command. The facts go as data, never as part of a command line."""

import logging
import os
from typing import Literal

import anyio
import msgspec

from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.settings.programs import find_program

log = logging.getLogger(__name__)

Event = Literal["finished", "question", "held", "drained"]

_TIMEOUT = 30


async def notify(argv: list[str], event: Event, run: Run, summary: str, search_path: str) -> None:
    """`search_path` is the submitter's, since a service's own lacks the user's programs."""
    path = os.pathsep.join(filter(None, [search_path, os.environ.get("PATH", os.defpath)]))
    facts = {
        "EVENT": event,
        "RUN_ID": run.run_id,
        "LABEL": run.label,
        "CWD": run.cwd,
        "CLASSIFICATION": run.outcome.classification if run.outcome else "",
        "SUMMARY": summary,
    }
    env = {**os.environ, "PATH": path} | {f"DSH_SIDECAR_{name}": value for name, value in facts.items()}
    try:
        with anyio.fail_after(_TIMEOUT):
            program = find_program(argv[0], path, advice="Correct `notify`.")
            stdin = msgspec.json.encode({"event": event, "run": run})
            await run_program([program, *argv[1:]], cwd="/", env=env, stdin=stdin, limit=1 << 20)
    except (ProgramError, SidecarError, TimeoutError) as error:
        log.warning(
            "notify.failed", extra={"run": run.run_id, "program": argv[0], "cause": type(error).__name__}
        )
