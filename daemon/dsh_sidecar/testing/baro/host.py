"""The host's dealings with the outside: events out, commands in, and the gates that a test opens."""

import json
import os
import select
import sys
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from dsh_sidecar.testing.baro.arguments import Invocation
from dsh_sidecar.testing.baro.record import GATE_POLL_SECONDS, Record, is_released
from dsh_sidecar.testing.baro.scenario import Generation, Scenario


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Host:
    folder: Path
    generation: Generation
    scenario: Scenario
    invocation: Invocation
    record: Record
    running_stories: list[str] = field(default_factory=list)
    # The (session, request) pairs that stdin has answered.
    answered: list[tuple[object, object]] = field(default_factory=list)
    _unread: bytes = b""

    @property
    def temporary_folder(self) -> Path:
        """baro falls back on /tmp, where its folder belongs to whichever user ran it first."""
        return Path(os.environ.get("TMPDIR") or self.folder)

    def emit(self, event_type: str, **fields: object) -> None:
        stamp = {} if event_type.startswith("conversation_") else {"ts": timestamp()}
        event = {"type": event_type, **stamp, **fields}
        self.write(json.dumps(event, sort_keys=True, separators=(",", ":"), ensure_ascii=False) + "\n")

    def log(self, source: str, line: str) -> None:
        self.emit("story_log", id=source, line=line)

    def write(self, output: str | bytes) -> None:
        sys.stdout.buffer.write(output.encode(errors="replace") if isinstance(output, str) else output)
        sys.stdout.buffer.flush()

    def book_usage(self, spender: str) -> None:
        cost = {} if self.scenario.cost_usd is None else {"cost_usd": self.scenario.cost_usd}
        self.emit("token_usage", id=spender, input_tokens=9700, output_tokens=340, **cost)

    def adopt(self, role: str, pid: int) -> None:
        self.record.add_process(role, pid)
        self.record.save(self.folder)

    def reach(self, point: str) -> None:
        self.record.reached.append(point)
        self.record.save(self.folder)

    def is_held(self, point: str) -> bool:
        return not is_released(self.folder, point, self.record) and point in self.scenario.hold

    def pass_through(self, point: str) -> None:
        self.reach(point)
        self.pause(self.scenario.pace)
        while self.is_held(point):
            self.pause(GATE_POLL_SECONDS)

    def pause(self, seconds: float) -> None:
        """Lets time pass, obeying stdin meanwhile."""
        deadline = time.monotonic() + seconds
        while select.select(
            [] if self.record.stdin_closed else [0], [], [], max(0, deadline - time.monotonic())
        )[0]:
            chunk = os.read(0, 65536)
            *lines, self._unread = (self._unread + chunk).split(b"\n")
            self.record.stdin_closed = not chunk
            for line in lines:
                self._obey(line.decode(errors="replace"))
            self.record.save(self.folder)

    def _obey(self, line: str) -> None:
        self.record.stdin.append(line)
        try:
            command = json.loads(line)
        except ValueError:
            return
        match command:
            case {"type": "conversation_message", "text": str(text)} if text.strip():
                self.answered.append((command.get("session_id"), command.get("after_request_id")))
            case {"type": "agent_message", "id": story, "text": str(text)} if story in self.running_stories:
                self.log(story, f"[you → {story}] {text}")
