"""An attempt that has ended, and what it proves about its lane."""

from typing import Literal

from msgspec import field

from dsh_sidecar.protocol.routing import DEFAULT_LEARNER
from dsh_sidecar.protocol.runs import Classification
from dsh_sidecar.protocol.sage import Agent
from dsh_sidecar.sage.evidence import PlanRecord, solo_plan
from dsh_sidecar.stored import Stored

CODING = "code"


class Hire(Stored):
    """What a lane was hired for and at what quote: a dsh agent's card, or a step of an orchestration."""

    plan: PlanRecord
    learner: str = DEFAULT_LEARNER

    @classmethod
    def of(cls, card: Agent) -> "Hire":
        """For a whole goal. It holds the card's numbers, and none of its `args` or `env`."""
        return cls(solo_plan(card, CODING))


class EndedAttempt(Stored):
    """`cause` says what the ending is about.

    - `work`: what the lane's agents did, so the classification is taken at its word.
    - `lane`: the lane cannot run as it is set up, as with a bad flag or a missing command.
    - `elsewhere`: a usage limit, a login, a base that was already broken, a directory that is gone.
    """

    run_id: str
    number: int
    lane: str
    classification: Classification
    cause: Literal["work", "lane", "elsewhere"] = "work"
    cost_usd: float | None = None
    active_ms: int | None = None
    # The lanes whose work on this goal had already failed.
    failed_before: list[str] = field(default_factory=list)
    # The run's own cap that stopped it.
    cap: Literal["cost", "time"] | None = None
    hire: Hire | None = None
