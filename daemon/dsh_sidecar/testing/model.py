"""A scripted language model on loopback, so that real dsh runs without an account.

It keeps no conversation: the script travels in the prompt, and the number of answers given since
that prompt picks the step. A child agent therefore follows the script in its own prompt.
"""

import json
import re
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

_MARKER = "SCRIPT:["
_PLACEHOLDERS = {
    "$JOB": re.compile(r"\bjob (baro-[0-9a-f-]+)"),
    "$RUN": re.compile(r"\brun_id: (\w[\w-]*)"),
    "$ROUTE": re.compile(r"\brouteId: (\w[\w-]*)"),
}
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


def script(*steps: Json) -> str:
    return _MARKER + json.dumps(steps)[1:]


def call(tool: str, /, **arguments: object) -> Json:
    """`$JOB`, `$RUN` and `$ROUTE` in an argument stand for the newest such id in the conversation."""
    return {"calls": [{"name": tool, "arguments": arguments}]}


def calls(*steps: Json) -> Json:
    return {"calls": [one for step in steps for one in step["calls"]]}


def say(text: str) -> Json:
    return {"text": text}


def echo() -> Json:
    """Repeats the newest tool result."""
    return {"echo": True}


def fail(status: int) -> Json:
    return {"status": status}


def after(path: Path, step: Json) -> Json:
    """Holds `step` back until `path` exists."""
    return {**step, "after": str(path)}


def for_model(model: str, step: Json, otherwise: Json) -> Json:
    return {**otherwise, "models": {model: step}}


def dsh_environment(dsh_home: Path, model_url: str) -> dict[str, str]:
    """Prepares a fresh dsh home, and returns the variables that point dsh at it and at the model."""
    dsh_home.mkdir(parents=True, exist_ok=True)
    # The 0.1 wheels omit a package that this row imports, and do not boot with it.
    (dsh_home / "cordis.patch.yml").write_text("- id: session-title-llm\n  disabled: true\n")
    return {
        "DSH_HOME": str(dsh_home),
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_API_KEY": "scripted",
        "DEEPSEEK_BASE_URL": model_url,
    }


def _text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or [] if block["type"] == "text")


@dataclass(frozen=True)
class ModelRequest:
    """One request of dsh's, read the same way whichever protocol carried it."""

    path: str
    body: Json

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def system(self) -> str:
        return "\n".join([_text_of(self.body.get("system")), *self._texts("system")])

    @property
    def tools(self) -> dict[str, Json]:
        declared = (tool.get("function", tool) for tool in self.body.get("tools", []))
        return {tool["name"]: tool for tool in declared}

    @property
    def user_texts(self) -> list[str]:
        return self._texts("user")

    @property
    def tool_results(self) -> list[str]:
        return self._texts("tool")

    def next_step(self) -> Json:
        answers = 0
        for role, text in reversed(list(self._turns())):
            answers += role == "assistant"
            if role == "user" and _MARKER in text and self.tools:
                steps, _ = json.JSONDecoder().raw_decode(text, text.index(_MARKER) + len(_MARKER) - 1)
                return self._filled(steps[answers]) if answers < len(steps) else say("done")
        return say("done")

    def _filled(self, step: Json) -> Json:
        step = step.get("models", {}).get(self.model, step)
        if step.get("echo"):
            return {**step, "text": self.tool_results[-1]}
        encoded = json.dumps(step)
        conversation = "\n".join(text for _, text in self._turns())
        for placeholder, pattern in _PLACEHOLDERS.items():
            if ids := pattern.findall(conversation):
                encoded = encoded.replace(placeholder, ids[-1])
        return dict(json.loads(encoded))

    def _texts(self, wanted: str) -> list[str]:
        return [text for role, text in self._turns() if role == wanted]

    def _turns(self) -> Iterator[tuple[str, str]]:
        for message in self.body["messages"]:
            role, content = message["role"], message.get("content")
            if role != "user" or isinstance(content, str):
                yield role, _text_of(content)
                continue
            # The Messages protocol packs tool results and several user messages into one.
            for block in content:
                if block["type"] == "tool_result":
                    yield "tool", _text_of(block["content"])
                elif block["type"] == "text":
                    yield "user", block["text"]


def _call_id() -> str:
    return f"call_{uuid.uuid4().hex[:12]}"


def _chat_frames(step: Json) -> Iterator[str]:
    tool_calls = [
        {
            "index": index,
            "id": _call_id(),
            "type": "function",
            "function": {"name": one["name"], "arguments": json.dumps(one["arguments"])},
        }
        for index, one in enumerate(step.get("calls", []))
    ]
    delta = {"tool_calls": tool_calls} if tool_calls else {"content": step["text"]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if tool_calls else "stop"}
    yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'role': 'assistant', **delta}}]})}"
    yield f"data: {json.dumps({'choices': [ending], 'usage': usage})}"
    yield "data: [DONE]"


def _messages_frames(step: Json) -> Iterator[str]:
    def frame(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}"

    blocks: list[tuple[Json, Json]] = [
        (
            {"type": "tool_use", "id": _call_id(), "name": one["name"], "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(one["arguments"])},
        )
        for one in step.get("calls", [])
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]})]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
    yield frame("message_start", message={"id": "m", "role": "assistant", "content": [], "usage": usage})
    for index, (block, delta) in enumerate(blocks):
        yield frame("content_block_start", index=index, content_block=block)
        yield frame("content_block_delta", index=index, delta=delta)
        yield frame("content_block_stop", index=index)
    stop_reason = "tool_use" if "calls" in step else "end_turn"
    yield frame("message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": OUTPUT_TOKENS})
    yield frame("message_stop")


class _Handler(BaseHTTPRequestHandler):
    server: "ScriptedModel"

    def do_POST(self) -> None:
        request = ModelRequest(self.path, json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.server.requests.append(request)
        step = request.next_step()
        while "after" in step and not Path(step["after"]).exists():
            if self.server.closing.wait(0.05):
                return
        if "status" in step:
            kind, body = "application/json", json.dumps({"error": {"message": "scripted failure"}})
        else:
            frames = _messages_frames(step) if self.path.endswith("/messages") else _chat_frames(step)
            kind, body = "text/event-stream", "".join(f"{frame}\n\n" for frame in frames)
        self.send_response(step.get("status", 200))
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            return  # dsh hangs up when a turn is cancelled.

    def log_message(self, format: str, *args: Any) -> None:
        """The requests are kept in `ScriptedModel.requests` instead."""


class ScriptedModel(ThreadingHTTPServer):
    """Serves chat-completions (dsh 0.1) and Messages (dsh 0.2) while its `with` block lasts."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[ModelRequest] = []
        self.closing = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
