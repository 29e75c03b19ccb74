"""A simulated baro, for the demo and the tests.

It calls no model, but it is as awkward to supervise as the real one: the same command line, process
tree, signals, lock file, questions and events, and real commits. It uses the standard library alone.
"""

from dsh_sidecar.testing.baro.control import SimulatedBaro
from dsh_sidecar.testing.baro.record import Record
from dsh_sidecar.testing.baro.scenario import Echo, Replay, Scenario, Story

__all__ = ["Echo", "Record", "Replay", "Scenario", "SimulatedBaro", "Story"]
