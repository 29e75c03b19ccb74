"""Runs the user's `notify` command. The facts go as data, never as part of a command line."""

import contextlib
import logging
import os
from typing import Literal

import anyio
import msgspec

from dsh_sidecar.programs import ProgramError, run_program
from dsh_sidecar.protocol.runs import Run

log = logging.getLogger(__name__)

_TIMEOUT = 30


async def notify(argv: list[str], event: Literal["finished", "question"], run: Run) -> None:
    summary = (
        run.question.text if run.question else run.outcome.text.partition("\n")[0] if run.outcome else ""
    )
    facts = {
        "EVENT": event,
        "RUN_ID": run.run_id,
        "LABEL": run.label,
        "CWD": run.cwd,
        "CLASSIFICATION": run.outcome.classification if run.outcome else "",
        "SUMMARY": summary,
    }
    env = dict(os.environ) | {f"DSH_SIDECAR_{name}": value for name, value in facts.items()}
    with anyio.move_on_after(_TIMEOUT), contextlib.suppress(ProgramError):
        stdin = msgspec.json.encode({"event": event, "run": run})
        await run_program(argv, cwd="/", env=env, stdin=stdin)
        return
    log.warning("notify.failed", extra={"run": run.run_id, "program": argv[0]})
