"""The programs that stand in for baro, the same for every supervisor."""

import itertools
import json
import os
import sys
from pathlib import Path

from tests.bench.workspaces import source_files
from tests.support.repository import git, make_repository
from tests.support.runs import DONE, line
from tests.workspaces.project import write

LAST_WORDS = "the workload is complete"


def recorded_lines(recordings, count):
    """Real baro's lines, over and over, without those that would end the run or wait for an answer."""
    lines = [
        text + b"\n"
        for file in sorted(recordings.glob("*.jsonl"))
        for text in file.read_bytes().split(b"\n")
        if 0 < len(text) < 60_000 and b'"type":"done"' not in text and b"conversation_needs_input" not in text
    ]
    assert lines, f"{recordings} holds no recorded streams"
    return b"".join(itertools.islice(itertools.cycle(lines), count)) + line(
        "activity", id="plan", text=LAST_WORDS
    )


def repository_of(path, count):
    repo = make_repository(path)
    write(repo, source_files(count))
    for words in ("config", "gc.auto", "0"), ("add", "."), ("commit", "-qm", "Fill"), ("gc", "-q"):
        git(repo, *words)
    git(repo, "config", "user.name", "Bench")
    git(repo, "config", "user.email", "bench@example.invalid")
    os.sync()
    return repo


class Job:
    """One script, whose body each measure sets. It waits at `gate`, a FIFO, where a measure needs it to."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path, self.stamp, self.gate = (self.folder / name for name in ("job", "stamp", "gate"))
        os.mkfifo(self.gate)
        self.stamps_its_start()

    def stamps_its_start(self):
        self._script(f"date +%s%N > {self.stamp}.new; mv {self.stamp}.new {self.stamp}")

    def prints(self, data, *, line_by_line):
        file = self.folder / "lines"
        file.write_bytes(data)
        each_line = (
            f"{sys.executable} -ISc 'import os, sys\nfor line in sys.stdin.buffer: os.write(1, line)' <"
        )
        self._script(f"{each_line if line_by_line else 'cat'} {file}; read _ < {self.gate}")

    def chatters(self, data, per_second):
        file = self.folder / "lines"
        file.write_bytes(data)
        loop = f"import os, sys, time\nfor line in sys.stdin.buffer: os.write(1, line); time.sleep({1 / per_second})"
        self._script(f"exec {sys.executable} -ISc '{loop}' < {file}")

    def commits_and_stamps_its_exit(self, *, seconds=0, files=3):
        self._script(
            f"sleep {seconds}; git checkout -qb baro/$BARO_RUN_ID; mkdir -p work\n"
            f"for n in $(seq {files}); do echo $BARO_RUN_ID > work/$BARO_RUN_ID-$n; done\n"
            "git add work; git -c user.name=b -c user.email=b@b -c gc.auto=0 commit -qm work\n"
            f"echo '{json.dumps(DONE)}'; exec date +%s%N > {self.stamp}"
        )

    def meets_a_limit_in(self, lane):
        """In any other lane it does its work."""
        self.commits_and_stamps_its_exit()
        limit = (
            f"""case "$*" in *{lane}*) echo "Error: You've hit your limit · resets 3am" >&2; exit 1; esac"""
        )
        self._script(f"{limit}\n{self.path.read_text()}")

    def open_gate(self):
        self.gate.write_text("\n")

    def _script(self, body):
        draft = self.path.with_suffix(".new")
        draft.write_text(f"#!/bin/sh\n{body}\n")
        draft.chmod(0o755)
        draft.replace(self.path)
