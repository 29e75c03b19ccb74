"""Claude Code's `--print` mode, as far as baro uses it."""

import json
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

from dsh_sidecar.testing.agents.roles import ProviderError, Ran, Said, respond
from dsh_sidecar.testing.agents.run import Run, emit, option

_SESSION = str(uuid.uuid4())
# Without the cache's counts, baro takes the usage for unknown and reports none.
_USAGE = {
    "input_tokens": 1200,
    "cache_read_input_tokens": 8000,
    "cache_creation_input_tokens": 500,
    "output_tokens": 340,
}


def main(folder: str, record_id: str) -> None:
    argv = sys.argv[1:]
    if "--version" in argv:
        return print("2.1.0 (scripted)")
    run = Run(folder, record_id)
    system_file = option(argv, "--system-prompt-file")
    system = Path(system_file).read_text() if system_file else option(argv, "--system-prompt") or ""
    streams = option(argv, "--output-format") == "stream-json"
    if streams:
        emit(type="system", subtype="init", session_id=_SESSION, model="scripted", tools=[])
    for turn, prompt in enumerate(_prompts(argv)):
        # What a story's agent is sent after its task is news of other stories, or a person's message.
        if turn and not system:
            with run.editing() as record:
                record.heard.append(prompt)
        else:
            _take_turn(run, f"{system}\n{prompt}", streams=streams)
    return None


def _prompts(argv: list[str]) -> Iterator[str]:
    if option(argv, "--input-format") != "stream-json":
        yield option(argv, "-p") or sys.stdin.read()
        return
    for line in sys.stdin:
        content = json.loads(line)["message"]["content"]
        yield content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _take_turn(run: Run, prompt: str, *, streams: bool) -> None:
    answer = ""
    try:
        for step in respond(run, prompt):
            answer = step.text if isinstance(step, Said) else answer
            if streams:
                _show(step)
    except ProviderError as error:
        if error.is_limit:
            emit(type="rate_limit_event", session_id=_SESSION, rate_limit_info={"status": "rejected"})
        _conclude(run, str(error), is_error=True)
        sys.exit(1)
    _conclude(run, answer, is_error=False)


def _show(step: Said | Ran) -> None:
    if isinstance(step, Said):
        _message("assistant", type="text", text=step.text)
    else:
        call = f"toolu_{os.urandom(6).hex()}"
        _message("assistant", type="tool_use", id=call, name="Bash", input={"command": step.command})
        _message("user", type="tool_result", tool_use_id=call, content=step.output)


def _message(role: str, **part: object) -> None:
    emit(type=role, session_id=_SESSION, message={"role": role, "model": "scripted", "content": [part]})


def _conclude(run: Run, text: str, *, is_error: bool) -> None:
    emit(
        type="result",
        subtype="success",
        is_error=is_error,
        result=text,
        session_id=_SESSION,
        uuid=str(uuid.uuid4()),
        duration_ms=1,
        num_turns=1,
        total_cost_usd=run.scenario.cost_usd,
        usage=_USAGE,
    )
