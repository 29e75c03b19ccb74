"""Costs and times in SAGE's own units, which can be of any size."""

from dsh_sidecar.text import duration


def cost(amount: float | None) -> str:
    if amount is None:
        return "-"
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.2g}"


def time(ms: float | None) -> str:
    if ms is None:
        return "-"
    return f"{ms / 1000:.2g}s" if ms < 9950 else duration(ms)
