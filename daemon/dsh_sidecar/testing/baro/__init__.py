"""A simulated baro, for the demo and the tests.

It calls no model, but it is as awkward to supervise as the real one: the same command line, process tree,
signals, lock file, questions and events, and the same worktrees, merges, tests and pushes in a real
repository. It comes in two generations, and uses the standard library alone.
"""

from dsh_sidecar.testing.baro.control import ScriptedBaro, SimulatedBaro
from dsh_sidecar.testing.baro.record import Record
from dsh_sidecar.testing.baro.scenario import Echo, Replay, Scenario, Story

__all__ = ["Echo", "Record", "Replay", "Scenario", "ScriptedBaro", "SimulatedBaro", "Story"]
