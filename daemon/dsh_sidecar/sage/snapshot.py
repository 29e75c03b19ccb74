"""The learning state of dsh-sage-router: Beta beliefs that each began at (2, 2)."""

from typing import Annotated

from msgspec import Meta

from dsh_sidecar.protocol.base import Message

Positive = Annotated[float, Meta(gt=0, le=1e9)]
PairKey = Annotated[str, Meta(pattern=r"^[^\x00]+\x00[^\x00]+$")]


class BetaBelief(Message):
    alpha: Positive
    beta: Positive

    @property
    def observations(self) -> float:
        return max(self.alpha + self.beta - 4, 0.0)

    @property
    def average(self) -> float:
        """The mean of what was observed, without the prior."""
        return min(max((self.alpha - 2) / (self.observations or 1), 0.0), 1.0)


class BetaSnapshot(Message):
    """Its success model is left out: the features that it weighs do not exist here."""

    revision: Annotated[int, Meta(ge=0)]
    reliability: dict[str, BetaBelief]
    skill_reliability: dict[PairKey, BetaBelief]
    synergy: dict[PairKey, BetaBelief]
    cost_fidelity: dict[str, BetaBelief]
    latency_fidelity: dict[str, BetaBelief]


def observed(beliefs: dict[str, BetaBelief]) -> list[tuple[str, BetaBelief]]:
    """Those that hold evidence. Routing alone added entries that do not."""
    return [(key, belief) for key, belief in beliefs.items() if belief.observations]
