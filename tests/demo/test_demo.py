"""`dsh-sidecar demo`, as a new user runs it."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.sidecar import CLI
from tests.support.waiting import until


@pytest.fixture
def scratch(sidecar):
    """The demo's TMPDIR. Once the test is over, nothing may be in it, run in it, or be in the user's home."""
    folder = sidecar.root / "t"
    folder.mkdir()
    sidecar.env["TMPDIR"] = str(folder)
    yield folder
    left = processes_in(folder)
    for process in left:
        process.kill()
    assert left == []
    assert sorted(sidecar.root.rglob("*")) == [sidecar.home, folder]


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(folder) in f"{process.environ().get('HOME')} {process.cwd()} {process.cmdline()}":
                found.append(process)
    return found


def test_the_demo_takes_three_goals_through_a_crash_and_a_limit_and_lands_them(sidecar, scratch):
    done = sidecar.cli("demo")

    assert (done.returncode, done.stderr) == (0, "")
    said = " ".join(done.stdout.split())
    for pattern in (
        r"baro is simulated",
        r"Running \(3\).*git status --short --branch ## main M README.md 2\.",
        r"rounding of totals Attempt 1, in claude: verification_failed\S* \S+ Attempt 2, in codex: succeeded",
        r"dark theme Attempt 1, in claude: rate_limit\S* \S+ Attempt 2, in codex: succeeded",
        r"--first-parent .*dark theme.*rounding of totals.*git status --short M README.md 4\.",
        r"The model is told: .*1 of 1 stories merged.*gift_cards.py",
    ):
        assert re.search(pattern, said), pattern
    assert "\x1b" not in said


@pytest.mark.parametrize(
    ("number", "moment", "options"),
    [
        (signal.SIGINT, "dsh/cordis.patch.yml", []),
        (signal.SIGINT, "bin/records/*", []),
        (signal.SIGTERM, "bin/gates/*", ["--no-dsh"]),
    ],
    ids=["ctrl-c-while-dsh-boots", "ctrl-c-in-mid-run", "terminated-in-the-crash"],
)
def test_an_interrupted_demo_leaves_nothing(sidecar, scratch, number, moment, options):
    with subprocess.Popen(
        [*CLI, "demo", *options],
        env=sidecar.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as demo:
        until(lambda: any(scratch.glob(f"*/{moment}")) and processes_in(scratch), timeout=150)
        # An impatient person presses it more than once.
        until(lambda: os.killpg(demo.pid, number) or demo.poll() is not None)

        assert (demo.returncode, demo.stderr.read()) == (128 + number, b"")


def test_a_reader_that_leaves_early_ends_the_demo_cleanly(sidecar, scratch):
    pipeline = ["sh", "-c", '"$@" demo --no-dsh | grep -m 1 "Running"', "sh", *CLI]

    done = subprocess.run(pipeline, env=sidecar.env, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


def test_a_dsh_that_fails_is_quoted_with_a_way_round_it(sidecar, scratch, tmp_path):
    (tmp_path / "dsh").write_text("#!/bin/sh\necho 'no such profile' >&2; exit 1\n")
    (tmp_path / "dsh").chmod(0o755)

    done = sidecar.cli("demo", env={"PATH": f"{tmp_path}:{os.defpath}"})

    assert done.returncode == 1
    assert "no such profile" in done.stderr
    assert "--no-dsh" in done.stderr
