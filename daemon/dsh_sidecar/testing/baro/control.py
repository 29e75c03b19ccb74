"""Installs a simulated baro in a folder, and watches and releases its runs."""

import os
import pickle
import re
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from dsh_sidecar.testing.baro.record import Record, gate, load_records
from dsh_sidecar.testing.baro.scenario import Scenario

# Not a shell wrapper, which would add to the environment that the run records.
_EXECUTABLE = """#!/usr/bin/env -S "{python}" -IS
import sys
sys.path.append({package_root!r})
from dsh_sidecar.testing.baro.launcher import main
main({folder!r})
"""


class SimulatedBaro:
    """The executable `folder/baro`. As a context manager, it kills what is left of its runs."""

    def __init__(
        self, folder: Path, scenario: Scenario | None = None, *, when: Mapping[str, Scenario] | None = None
    ) -> None:
        self.folder = folder.absolute()
        for name in ("records", "gates"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        self.script(scenario or Scenario(), when=when)
        executable = self.folder / "baro"
        # What `env -S` would otherwise interpret between the quotes.
        python = re.sub(r'([$"\\])', r"\\\1", sys.executable)
        executable.write_text(
            _EXECUTABLE.format(
                python=python, package_root=str(Path(__file__).parents[3]), folder=str(self.folder)
            )
        )
        executable.chmod(0o755)
        self.command = str(executable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def script(self, scenario: Scenario, *, when: Mapping[str, Scenario] | None = None) -> None:
        """Later runs play `scenario`, or the first of `when` whose key is in their command line or goal."""
        draft = self.folder / "script.draft"
        draft.write_bytes(pickle.dumps((scenario, dict(when or {}))))
        draft.replace(self.folder / "script")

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
