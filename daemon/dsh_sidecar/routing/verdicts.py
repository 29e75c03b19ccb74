"""What a finished baro run proves about its lane."""

from dsh_sidecar.protocol.runs import Classification, Run
from dsh_sidecar.protocol.sage import TaskOutcome, TokenPrices
from dsh_sidecar.sage.evidence import Evidence
from dsh_sidecar.store.lanes import Card

# Left out: a run that was cancelled or interrupted, and one whose work was never judged.
_SUCCEEDED: dict[Classification, bool] = {
    "succeeded": True,
    "contract_open": True,
    "goal_rejected": False,
    "verification_failed": False,
    "stories_failed": False,
    "token_ceiling": False,
    "limit_reached": False,
    "planning_failed": False,
    "no_result": False,
    "failed": False,
}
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


def run_evidence(run: Run, card: Card) -> Evidence | None:
    """None when the run says nothing about skill."""
    outcome = run.outcome
    if outcome is None or outcome.provider_fault or outcome.classification not in _SUCCEEDED:
        return None
    plan = card.plan
    cost, duration = run_cost(run, card.prices), outcome.active_ms or None
    if outcome.classification in _ENDED_EARLY:
        cost = duration = None
    if outcome.classification == "limit_reached":
        [step], [quote] = plan.steps, plan.quotes.values()
        # A limit below the lane's own quote is the user's choice, not the lane's failure.
        if (cost or 0) <= quote.cost * step.share and (duration or 0) <= quote.latency_ms * step.share:
            return None
    return Evidence(
        plan, TaskOutcome(_SUCCEEDED[outcome.classification], actual_cost=cost, actual_latency_ms=duration)
    )
