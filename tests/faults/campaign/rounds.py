"""One round: a fresh home, busy clients, kills that aim at half-done steps, and the audit."""

import collections
import contextlib
import random
import tempfile
import threading
import time
from pathlib import Path

from dsh_sidecar.testing.baro import Scenario, SimulatedBaro
from tests.faults.campaign import audit
from tests.faults.campaign.clients import LANES, SCRIPTS, Client
from tests.support.baros import commit_files
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar

CLIENTS = 4
# A step shows as a word in the command line of one of the daemon's children...
_CHILDREN = {
    "pinning a base": (b"\0--symbolic-full-name\0",),
    "making a workspace": (b"\0read-tree\0", b"xargs\0"),
    "bringing work home": (b"\0pack-objects\0",),
    "making a branch": (b"dsh-sidecar: run ",),
    "landing": (b"mover.py\0",),
    "discarding": (b"\0branch\0-D\0",),
    "removing a workspace": (b"rm\0-rf\0",),
}
# ...or as a change to a file.
_FILES = ("setup", "check", "a database write")
_LONGEST_LIFE = 5


def play_round(seed, kills):
    """Begins with no database, so that the first kills land in its creation and migration."""
    chance, totals = random.Random(seed), collections.Counter(kills=kills)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Sidecar() as sidecar,
        SimulatedBaro(Path(scratch, "bin"), Scenario(), when=SCRIPTS) as baro,
    ):
        logs, bases = Path(scratch), _repositories(Path(scratch))
        runs, should_stop = Runs(sidecar, next(iter(bases)), baro), threading.Event()
        sidecar.configure(maxRuns=3, lanes=LANES)
        sidecar.env["TMPDIR"] = scratch
        files = dict(
            zip(_FILES, (logs / "setup", logs / "check", sidecar.state / "sidecar.db-wal"), strict=True)
        )
        clients = [Client(runs, f"{seed}.{number}", bases, logs, should_stop) for number in range(CLIENTS)]
        for client in clients:
            client.start()
        for kill in range(kills):
            daemon = _listening_daemon(sidecar)
            totals[f"at {_wait_for_a_step(daemon.pid, files, chance, is_early=kill < 3)}"] += 1
            assert daemon.poll() is None, sidecar.log()
            daemon.kill()
            daemon.wait()
            sidecar.kill()
            for repo in bases:
                audit.no_landing_is_half_done(repo, baro)
        sidecar.start()
        should_stop.set()
        for client in clients:
            client.join()
            if client.failure:
                raise client.failure
        return totals + audit.everything(runs, clients, logs)


def _repositories(folder):
    """Work lands in two as commits, and in the third, which has uncommitted changes, as files."""
    bases = {
        make_repository(folder / name): base
        for name, base in zip("abc", ("head", "head", "working"), strict=True)
    }
    for repo, base in bases.items():
        commit_files(repo, {".gitignore": "ignored\n"})
        (repo / "ignored").write_text("It is copied into each workspace.\n")
        if base == "working":
            (repo / audit.DRAFT).write_text("Not committed.\n")
    return bases


def _listening_daemon(sidecar):
    """It listens just before it opens the database."""
    sidecar.socket.unlink(missing_ok=True)
    daemon = sidecar.spawn()
    while not sidecar.socket.exists():
        assert daemon.poll() is None, sidecar.log()
        time.sleep(0.002)
    return daemon


def _wait_for_a_step(pid, files, chance, *, is_early):
    """Returns the name of the step that was under way at most 4 ms ago."""
    if is_early:
        time.sleep(chance.uniform(0, 0.02))
        return "start-up"
    aims = chance.sample([*_CHILDREN, *_FILES], 2)
    deadline = time.monotonic() + chance.uniform(0.5, 1) * _LONGEST_LIFE
    # Otherwise each new daemon would die in the step that it repeats first.
    time.sleep(chance.uniform(0, 0.5))
    stamps = {aim: _stamp(files[aim]) for aim in aims if aim in files}
    while time.monotonic() < deadline:
        commands = _commands_of_children(pid)
        for aim in aims:
            if (
                _stamp(files[aim]) != stamps[aim]
                if aim in files
                else any(w in commands for w in _CHILDREN[aim])
            ):
                time.sleep(chance.uniform(0, 0.004))
                return aim
        time.sleep(0.001)
    return "random"


def _stamp(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_mtime_ns


def _commands_of_children(pid):
    commands = b""
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            commands += Path(f"/proc/{child}/cmdline").read_bytes()
    return commands
