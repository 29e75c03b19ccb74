"""What a simulated run saw and did, kept where a test can read it while the run goes on."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path


def start_time(pid: int) -> str | None:
    """Tells a live process from a later one with its pid. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


@dataclass
class Record:
    argv: list[str]
    goal: str
    cwd: str
    env: dict[str, str]
    id: str = field(default_factory=lambda: f"{time.time_ns()}-{os.getpid()}")
    stdin: list[str] = field(default_factory=list)
    stdin_closed: bool = False
    reached: list[str] = field(default_factory=list)
    branch: str | None = None
    pids: dict[str, int] = field(default_factory=dict)
    start_times: dict[str, str | None] = field(default_factory=dict)

    def add_process(self, role: str, pid: int) -> None:
        self.pids[role] = pid
        self.start_times[role] = start_time(pid)

    def survivors(self) -> list[int]:
        return [
            pid
            for role, pid in self.pids.items()
            if self.start_times[role] and start_time(pid) == self.start_times[role]
        ]

    def save(self, folder: Path) -> None:
        draft = folder / "records" / f"{self.id}.draft"
        draft.write_text(json.dumps(vars(self)))
        draft.replace(draft.with_suffix(".json"))


def load_records(folder: Path) -> list[Record]:
    return [Record(**json.loads(path.read_text())) for path in sorted(folder.glob("records/*.json"))]


def gate(folder: Path, point: str, record: Record | None = None) -> Path:
    """The file whose existence lets one run, or every run, past a point."""
    return folder / "gates" / f"{point.encode().hex()}-{record.id if record else 'all'}"
