"""Installs a real baro with scripted agents behind the same controls as the simulated one."""

from pathlib import Path

from dsh_sidecar.testing.baro.control import ScriptedBaro, write_executable
from dsh_sidecar.testing.baro.scenario import Scenario
from dsh_sidecar.testing.baro.script import Script, Turns, When

# The others follow from what a real baro finds: a test that fails, a remote that refuses, a large diff.
_ENDINGS = (
    "succeeded",
    "contract_open",
    "goal_rejected",
    "stories_failed",
    "rate_limited",
    "planning_failed",
    "not_logged_in",
)


class RealBaro(ScriptedBaro):
    """`folder/baro` records each run and becomes `program`. The repository's real tests always decide."""

    def __init__(
        self, folder: Path, program: Path, scenario: Turns | None = None, *, when: When | None = None
    ) -> None:
        super().__init__(folder, scenario, when)
        arguments = str(self.folder), str(program.absolute()), str(Path.home() / ".baro" / "bin")
        write_executable(Path(self.command), "dsh_sidecar.testing.agents.launcher", *arguments)

    def script(self, scenario: Turns, *, when: When | None = None) -> None:
        for variant in Script.of(scenario, when or {}).variants:
            for turn in filter(_needs_simulation, variant.turns):
                raise ValueError(f"Agents cannot make a real baro play this. Simulate it: {turn}")
        super().script(scenario, when=when)


def _needs_simulation(scenario: Scenario) -> bool:
    tricks = scenario.replay or scenario.stubborn or scenario.chatter or "exit" in scenario.hold
    return bool(tricks) or scenario.ending not in _ENDINGS
