"""What work cost and took, as the learner is told it."""

from dsh_sidecar.protocol.sage import LARGEST, TaskOutcome, TokenPrices
from dsh_sidecar.sage.evidence import Evidence, PlanRecord


def token_cost(
    prices: TokenPrices, fresh: int, output: int, cache_read: int = 0, cache_write: int = 0
) -> float:
    read_price = prices.input if prices.cache_read is None else prices.cache_read
    write_price = prices.input if prices.cache_write is None else prices.cache_write
    return (
        fresh * prices.input + output * prices.output + cache_read * read_price + cache_write * write_price
    ) / 1e6


def exceeds_quote(plan: PlanRecord, cost: float | None, latency_ms: float | None) -> bool:
    """For work of one step that was stopped at a limit. A limit below the quote is the user's choice."""
    [step], [quote] = plan.steps, plan.quotes.values()
    return (cost or 0) > quote.cost * step.share or (latency_ms or 0) > quote.latency_ms * step.share


def measured(success: float, cost: float | None, latency_ms: float | None) -> TaskOutcome:
    """These are sums and products, and one past the bound would be stored but could not be read back."""
    cost, latency_ms = (each and min(each, LARGEST) for each in (cost, latency_ms))
    return TaskOutcome(success, actual_cost=cost, actual_latency_ms=latency_ms)


def spending_evidence(plan: PlanRecord, cost: float | None, latency_ms: float | None) -> Evidence:
    """It teaches cost and time, and nothing about skill."""
    return Evidence(plan, measured(False, cost, latency_ms), weight=0.0)
