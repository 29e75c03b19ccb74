"""Records a run, gives it agents of its own on PATH, and becomes the real baro."""

import json
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path

from dsh_sidecar.testing.agents.run import option
from dsh_sidecar.testing.baro.control import write_executable
from dsh_sidecar.testing.baro.record import begin_record
from dsh_sidecar.testing.baro.script import Script

# Memory would download a model, and the delay spares a provider that is not there.
_FLAGS = {"--no-memory": [], "--intra-level-delay": ["0"]}


def main(folder: str, program: str, installed: str) -> None:
    argv = sys.argv[1:]
    _prepare_home(Path(installed))
    if "--headless" in argv:
        agents = _install_agents(Path(folder), argv)
        os.environ["PATH"] = f"{agents}{os.pathsep}{os.environ['PATH']}"
        # baro never removes some of its temporary files.
        os.environ.setdefault("TMPDIR", str(agents))
        _keep_to_the_agents(argv)
        argv = [word for flag, value in _FLAGS.items() if flag not in argv for word in (flag, *value)] + argv
    os.execv(program, [program, *argv])


def _prepare_home(installed: Path) -> None:
    """baro's launcher finds its host through HOME, and baro looks for updates unless it just has."""
    state = Path.home() / ".baro"
    state.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (state / "bin").symlink_to(installed)
    with suppress(FileExistsError), (state / "update-check.json").open("x") as file:
        json.dump({"latest": "0.0.0", "checkedAt": time.time_ns() // 1_000_000}, file)


def _keep_to_the_agents(argv: list[str]) -> None:
    """baro can call a model by itself, and 0.91 does for Codex's architect and planner unless told not to."""
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "BARO_OPENAI_", "JIGJOY_"))]:
        del os.environ[name]
    if any(word.endswith("codex") for word in argv[:-1]):
        os.environ.update(BARO_ARCHITECT_BUS="0", BARO_PLANNER_BUS="0")


def _install_agents(folder: Path, argv: list[str]) -> Path:
    goal_file = option(argv, "--goal-file")
    goal = Path(goal_file).read_text() if goal_file else argv[-1]
    record = begin_record(argv, goal, Path(option(argv, "--cwd") or ".").resolve())
    agents = folder / "agents" / record.id
    agents.mkdir(parents=True)
    (agents / "scenario").write_bytes(pickle.dumps(Script.load(folder).take_turn(folder, record)))
    for name in ("claude", "codex", "gh"):
        write_executable(agents / name, f"dsh_sidecar.testing.agents.{name}", str(folder), record.id)
    record.save(folder)
    return agents
