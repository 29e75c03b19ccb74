"""The run that an agent belongs to."""

import json
import os
import pickle
import time
from contextlib import AbstractContextManager
from pathlib import Path

from dsh_sidecar.testing.baro.record import GATE_POLL_SECONDS, Record, editing, is_released
from dsh_sidecar.testing.baro.scenario import Scenario


class Run:
    def __init__(self, folder: str, record_id: str) -> None:
        self._folder, self._id = Path(folder), record_id
        self.scenario: Scenario = pickle.loads(
            (self._folder / "agents" / record_id / "scenario").read_bytes()
        )
        with self.editing() as self.record:
            self.record.add_process(f"agent:{os.getpid()}", os.getpid())
            self.record.add_process(f"worker:{os.getppid()}", os.getppid())
        self.stories = self.scenario.plan(self.record.goal)

    def editing(self) -> AbstractContextManager[Record]:
        return editing(self._folder, self._id)

    def pass_through(self, point: str) -> None:
        with self.editing() as record:
            record.reached.append(point)
        time.sleep(self.scenario.pace)
        while point in self.scenario.hold and not is_released(self._folder, point, record):
            time.sleep(GATE_POLL_SECONDS)


def option(argv: list[str], name: str) -> str | None:
    return argv[argv.index(name) + 1] if name in argv[:-1] else None


def emit(**event: object) -> None:
    print(json.dumps(event), flush=True)
