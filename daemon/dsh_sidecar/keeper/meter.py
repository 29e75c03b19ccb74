"""Adds up what baro spends, so that `maxCostUsd` holds with no daemon."""

import json

_MARK = b'"token_usage"'
_LONGEST_LINE = 4096


def attempt_cost(
    reported: float | None, input_tokens: float, output_tokens: float, prices: tuple[float, float] | None
) -> float | None:
    """The one definition of cost: what baro reported, or else its tokens at the lane's prices for a million."""
    if reported is None and prices and (input_tokens or output_tokens):
        return (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6
    return reported


class Meter:
    def __init__(self, limit: float, prices: tuple[float, float] | None) -> None:
        self._limit = limit
        self._prices = prices
        self._totals: dict[str, float] = {}

    @property
    def is_spent(self) -> bool:
        totals = self._totals
        tokens = totals.get("input_tokens", 0), totals.get("output_tokens", 0)
        return (attempt_cost(totals.get("cost_usd"), *tokens, self._prices) or 0) >= self._limit

    def read(self, block: bytes) -> None:
        """`block` is whole lines."""
        if _MARK in block:
            for line in block.split(b"\n"):
                if _MARK in line and len(line) <= _LONGEST_LINE:
                    self._count(line)

    def _count(self, line: bytes) -> None:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return
        if isinstance(event, dict) and event.get("type") == "token_usage":
            for name in ("cost_usd", "input_tokens", "output_tokens"):
                if isinstance(amount := event.get(name), int | float) and 0 <= amount <= 1e15:
                    self._totals[name] = self._totals.get(name, 0) + amount
