"""Installs a baro that plays scenarios in a folder, and watches and releases its runs."""

import os
import re
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from dsh_sidecar.testing.baro.record import Record, gate, load_records
from dsh_sidecar.testing.baro.scenario import Generation, Scenario
from dsh_sidecar.testing.baro.script import Script, Turns, When

# Not a shell wrapper, which would add to the environment that the run records.
_EXECUTABLE = """#!/usr/bin/env -S "{python}" -IS
import sys
sys.path.append({package_root!r})
from {module} import main
main(*{arguments!r})
"""


def write_executable(path: Path, module: str, *arguments: object) -> None:
    """A program that calls the module's `main`. It needs no variable to find its settings."""
    # What `env -S` would otherwise interpret between the quotes.
    python = re.sub(r'([$"\\])', r"\\\1", sys.executable)
    package_root = str(Path(__file__).parents[3])
    path.write_text(
        _EXECUTABLE.format(python=python, package_root=package_root, module=module, arguments=arguments)
    )
    path.chmod(0o755)


class ScriptedBaro:
    """The executable `folder/baro`. As a context manager, it removes what is left of its runs."""

    def __init__(self, folder: Path, scenario: Turns | None, when: When | None) -> None:
        self.folder = folder.absolute()
        self.command = str(self.folder / "baro")
        for name in ("records", "gates", "turns"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        self.script(scenario or Scenario(), when=when)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for record in self.runs():
            if record.worktrees:
                shutil.rmtree(record.worktrees, ignore_errors=True)

    def script(self, scenario: Turns, *, when: When | None = None) -> None:
        """Later runs play `scenario`, or the first of `when` whose key is in their command line or goal."""
        Script.of(scenario, when or {}).save(self.folder)

    def runs(self) -> list[Record]:
        """Oldest first."""
        return load_records(self.folder)

    def reached(self, point: str) -> list[Record]:
        return [record for record in self.runs() if point in record.reached]

    def release(self, point: str, record: Record | None = None) -> None:
        """Lets one run past a hold, or with no `record` every run from now on."""
        gate(self.folder, point, record).touch()

    def survivors(self) -> list[int]:
        return [pid for record in self.runs() for pid in record.survivors()]

    def kill(self) -> None:
        for pid in self.survivors():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class SimulatedBaro(ScriptedBaro):
    """With `real_tests`, every scenario has them."""

    def __init__(
        self,
        folder: Path,
        scenario: Turns | None = None,
        *,
        when: When | None = None,
        generation: Generation = "0.91",
        real_tests: bool = False,
    ) -> None:
        super().__init__(folder, scenario, when)
        launcher = "dsh_sidecar.testing.baro.launcher"
        write_executable(Path(self.command), launcher, str(self.folder), generation, real_tests)
