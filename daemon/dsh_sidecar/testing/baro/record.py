"""What a run saw and did, kept where a test can read it while the run goes on."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dsh_sidecar.testing.baro.git import ask_git

GATE_POLL_SECONDS = 0.02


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
    # Unix seconds.
    started_at: float = field(default_factory=time.time)
    start_commit: str | None = None
    # The stories whose agents committed their work, and the files that they wrote.
    stories_done: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # The folder of its story worktrees, once it has one.
    worktrees: str | None = None
    # What the agents of a real baro were told: intake's prompts, and messages to stories.
    heard: list[str] = field(default_factory=list)
    # What the simulated baro read.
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


def begin_record(argv: list[str], goal: str, cwd: Path) -> Record:
    # Python adds LC_CTYPE to os.environ under the C locale.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    record = Record(argv, goal, str(cwd), dict(entry.split("=", 1) for entry in entries if entry))
    record.start_commit = ask_git(cwd, "rev-parse", "--verify", "HEAD")
    record.add_process("launcher", os.getpid())
    return record


@contextmanager
def editing(folder: Path, record_id: str) -> Iterator[Record]:
    """For a record that several processes write to."""
    with (folder / "records" / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        record = Record(**json.loads((folder / "records" / f"{record_id}.json").read_text()))
        yield record
        record.save(folder)


def load_records(folder: Path) -> list[Record]:
    return [Record(**json.loads(path.read_text())) for path in sorted(folder.glob("records/*.json"))]


def gate(folder: Path, point: str, record: Record | None = None) -> Path:
    """The file whose existence lets one run, or every run, past a point."""
    return folder / "gates" / f"{point.encode().hex()}-{record.id if record else 'all'}"


def is_released(folder: Path, point: str, record: Record) -> bool:
    if not folder.exists():
        raise SystemExit("Error: the folder that scripts this baro is gone")
    return gate(folder, point).exists() or gate(folder, point, record).exists()
