"""`codex exec --json`, as far as baro uses it. It reports tokens, but no cost."""

import sys
import uuid

from dsh_sidecar.testing.agents.roles import ProviderError, Said, respond
from dsh_sidecar.testing.agents.run import Run, emit


def main(folder: str, record_id: str) -> None:
    if "--version" in sys.argv:
        return print("codex-cli 0.0.0 (scripted)")
    prompt = sys.stdin.read() if sys.argv[-1] == "-" else sys.argv[-1]
    emit(type="thread.started", thread_id=str(uuid.uuid4()))
    emit(type="turn.started")
    try:
        for number, step in enumerate(respond(Run(folder, record_id), prompt)):
            if isinstance(step, Said):
                _item("completed", number, type="agent_message", text=step.text)
            else:
                command = {"type": "command_execution", "command": step.command}
                _item(
                    "started", number, **command, status="in_progress", aggregated_output="", exit_code=None
                )
                _item(
                    "completed",
                    number,
                    **command,
                    status="completed",
                    aggregated_output=step.output,
                    exit_code=0,
                )
    except ProviderError as error:
        emit(type="error", message=str(error))
        emit(type="turn.failed", error={"message": str(error)})
        sys.exit(1)
    return emit(
        type="turn.completed", usage={"input_tokens": 9700, "cached_input_tokens": 0, "output_tokens": 340}
    )


def _item(stage: str, number: int, **item: object) -> None:
    emit(type=f"item.{stage}", item={"id": f"item_{number}", **item})
