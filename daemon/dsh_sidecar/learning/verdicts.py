"""What a finished baro run proves about its lane."""

from dsh_sidecar.protocol.runs import Classification, Run
from dsh_sidecar.protocol.sage import LARGEST, TaskOutcome, TokenPrices
from dsh_sidecar.sage.evidence import Evidence, PlanRecord
from dsh_sidecar.store.lanes import Card

_CUT_SHORT: set[Classification] = {"cancelled", "interrupted"}
# The work was done, but the repository or the remote kept it from being certified.
_NOT_JUDGED: set[Classification] = {"unverified", "push_failed"}
# These end before the work is done, so their time and cost would make a broken lane look fast and cheap.
_ENDED_EARLY: set[Classification] = {"planning_failed", "no_result"}


def token_cost(
    prices: TokenPrices, fresh: int, output: int, cache_read: int = 0, cache_write: int = 0
) -> float:
    read_price = prices.input if prices.cache_read is None else prices.cache_read
    write_price = prices.input if prices.cache_write is None else prices.cache_write
    return (
        fresh * prices.input + output * prices.output + cache_read * read_price + cache_write * write_price
    ) / 1e6


def run_cost(run: Run, prices: TokenPrices | None) -> float | None:
    """What baro reported, or else its tokens at the lane's prices."""
    usage = run.usage
    if usage.cost_usd is None and prices and (usage.input_tokens or usage.output_tokens):
        return token_cost(prices, usage.input_tokens, usage.output_tokens)
    return usage.cost_usd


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


def run_evidence(run: Run, card: Card) -> Evidence | None:
    """None when the run says nothing about its lane."""
    assert run.outcome
    verdict, cost, latency_ms = run.outcome.classification, run_cost(run, card.prices), run.outcome.active_ms
    if run.outcome.provider_fault or verdict in _CUT_SHORT:
        return None
    if verdict == "limit_reached" and not exceeds_quote(card.plan, cost, latency_ms):
        return None
    if verdict in _NOT_JUDGED:
        return spending_evidence(card.plan, cost, latency_ms)
    if verdict in _ENDED_EARLY:
        return Evidence(card.plan, TaskOutcome(False))
    succeeded = run.outcome.stop_reason == "completed"
    return Evidence(card.plan, measured(succeeded, cost, latency_ms))
