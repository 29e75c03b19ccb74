"""A run's life, as one table. Each state carries only what exists in it, and is stored before it is acted on.

A new daemon repeats the step of whatever state it finds, so each step must be safe to repeat.
"""

from msgspec import Raw, field

from dsh_sidecar.baro.verdict import Verdict
from dsh_sidecar.protocol.runs import CostSource, Usage
from dsh_sidecar.runs.records import Result, Snapshot, Trail
from dsh_sidecar.stored import Stored
from dsh_sidecar.workspaces.records import Workspace


class Turn(Stored):
    """An attempt's place in the queue. No two live attempts have the same `slot`.

    Its workspace was made during the boot `boot_id`. A power cut may have torn one that is older.
    """

    number: int
    lane: str
    reason: str
    slot: int
    began_at: int
    boot_id: str | None = None


class Spent(Stored):
    usage: Usage
    source: CostSource = "unknown"


class Following(Stored, tag="following"):
    """It waits for the run whose work it starts from."""

    after: str


class Queued(Stored, tag="queued"):
    pass


class Preparing(Stored, tag="preparing"):
    turn: Turn


class SettingUp(Stored, tag="setting_up"):
    turn: Turn
    workspace: Workspace


class Working(Stored, tag="working"):
    """Only a run of format 1 has no workspace."""

    turn: Turn
    workspace: Workspace | None


class Checking(Stored, tag="checking"):
    """baro's commits are home, and its verdict on `commit` awaits ours."""

    turn: Turn
    workspace: Workspace
    commit: str
    verdict: Verdict
    spent: Spent


class Concluding(Stored, tag="concluding"):
    """No attempt is left to make. The work gets its branch, and lands if it should."""


class Finished(Stored, tag="finished"):
    result: Result


Attempting = Preparing | SettingUp | Working | Checking
State = Following | Queued | Attempting | Concluding | Finished

MOVES: dict[type[State], tuple[type[State], ...]] = {
    Following: (Queued, Concluding),
    Queued: (Preparing, Concluding),
    Preparing: (SettingUp, Working, Concluding),
    SettingUp: (Working, Queued, Concluding),
    Working: (Checking, Queued, Concluding),
    Checking: (Queued, Concluding),
    Concluding: (Finished,),
    Finished: (),
}


class Course(Stored):
    """`snapshot` is as the latest baro left it. `surroundings` is decoded only when a program is started."""

    state: State
    trail: Trail = field(default_factory=Trail)
    snapshot: Snapshot = field(default_factory=Snapshot)
    surroundings: Raw = Raw(b"{}")

    def moved(self, state: State, trail: Trail | None = None, snapshot: Snapshot | None = None) -> "Course":
        if type(state) not in MOVES[type(self.state)]:
            raise RuntimeError(f"A run cannot go from {type(self.state).__name__} to {type(state).__name__}.")
        return Course(state, trail or self.trail, snapshot or self.snapshot, self.surroundings)
