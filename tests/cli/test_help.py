"""Help, the version and completion."""

import re
import subprocess
import sys
from pathlib import Path

from dsh_sidecar import __version__

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"


def verbs(sidecar, *group):
    return re.findall(r"^  (\w+)", sidecar.cli(*group, "--help").stdout.partition("Commands:")[2], re.M)


def completions(sidecar, words):
    asking = {
        "_DSH_SIDECAR_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    return sidecar.cli(env=asking).stdout.split()


def test_every_command_has_an_example_and_is_in_the_manual(sidecar):
    commands = [[verb] for verb in verbs(sidecar)] + [["sage", verb] for verb in verbs(sidecar, "sage")]
    assert ["sage", "stats"] in commands
    for command in commands:
        assert "Example:" in sidecar.cli(*command, "--help").stdout, command
        assert f"`{' '.join(command)}" in MANUAL.read_text()


def test_the_version_is_printed(sidecar):
    assert sidecar.cli("--version").stdout == f"dsh-sidecar {__version__}\n"


def test_the_shell_completes_verbs_and_options(sidecar):
    assert completions(sidecar, "dsh-sidecar fo") == ["follow"]
    assert completions(sidecar, "dsh-sidecar run --max-c") == ["--max-cost"]


def test_the_shell_completes_runs_and_lanes_and_never_starts_a_daemon(runs):
    sidecar = runs.sidecar
    sidecar.configure(lanes={"claude": {}, "codex": {}})
    run_id = runs.wait(runs.start(command=runs.program("emit(**DONE)")))["runId"]
    assert completions(sidecar, f"dsh-sidecar land {run_id[:2]}") == [run_id]
    assert completions(sidecar, "dsh-sidecar pause --lane co") == ["codex"]

    sidecar.stop()

    assert completions(sidecar, "dsh-sidecar show ") == []
    assert completions(sidecar, "dsh-sidecar run --lane cl") == ["claude"]
    assert sidecar.pid is None


def test_a_bare_status_loads_no_library(sidecar):
    command = [sys.executable, "-X", "importtime", "-m", "dsh_sidecar", "status"]
    result = subprocess.run(command, env=sidecar.env, capture_output=True, text=True, check=True)
    assert "No runs" in result.stdout
    assert not re.search(r"\| +(typer|rich|msgspec|anyio)$", result.stderr, re.M)
