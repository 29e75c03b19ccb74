"""What a story's agent does in its worktree, under the simulated baro and under a real one."""

import re
import subprocess
import zlib
from pathlib import Path

from dsh_sidecar.testing.baro.git import git
from dsh_sidecar.testing.baro.record import Record
from dsh_sidecar.testing.baro.scenario import Story


def slug(text: str, length: int = 48) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:length].rstrip("-") or "goal"


def files_of(story: Story, record: Record) -> dict[str, str | None]:
    name = f"story-{slug(story.id)}-{zlib.crc32(record.id.encode()):08x}.txt"
    return story.files or {name: f"{story.id} of run {record.id}\n"}


def write_files(tree: Path, files: dict[str, str | None]) -> None:
    for name, content in files.items():
        if content is None:
            (tree / name).unlink(missing_ok=True)
        else:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(content)


def run_command(cwd: Path, command: str) -> tuple[int, str]:
    """The exit code, and stdout followed by stderr."""
    done = subprocess.run(command, shell=True, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace").strip()


def commit(tree: Path, story: Story) -> None:
    git(tree, "add", "--all")
    title = "".join(filter(str.isprintable, story.title[:200]))
    git(tree, "commit", "--quiet", "--allow-empty", "-m", f"feat({story.id}): {title}")
