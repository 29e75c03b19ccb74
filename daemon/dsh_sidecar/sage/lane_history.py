"""What is remembered of each lane's attempts."""

from typing import NamedTuple


class LaneFigures(NamedTuple):
    """A figure is None until something has measured it."""

    attempts: int
    pass_rate: float | None
    cost_per_solved_usd: float | None
    mean_active_ms: int | None
