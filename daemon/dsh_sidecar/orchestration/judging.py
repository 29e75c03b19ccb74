"""Turns what dsh said of a child, or baro of a run, into the end of an attempt."""

import re
from typing import Any, Literal

import msgspec

from dsh_sidecar.learning.verdicts import run_cost, token_cost
from dsh_sidecar.orchestration.records import Attempt
from dsh_sidecar.protocol.base import Message
from dsh_sidecar.protocol.children import ChildResult, ChildUsage
from dsh_sidecar.protocol.orchestration import Ending, RequirementResult
from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.protocol.sage import Fraction, TokenPrices
from dsh_sidecar.text import head_bytes

_TEXT_BYTES = 16_000
_ARTIFACTS = 100
_ARTIFACT_BYTES = 500
# By dsh's error code or the HTTP status. These are the provider's doing, or the set-up's.
_PROVIDER_FAULTS: dict[str | int | None, str] = {
    **dict.fromkeys(["RATE_LIMIT", "QUOTA", 402, 429], "rate_limit"),
    **dict.fromkeys(["AUTH", "INVALID_CREDENTIAL", "MISSING_CREDENTIAL", 401, 403], "login"),
    **dict.fromkeys(["NO_ADAPTER", "UNKNOWN_MODEL", "TRANSPORT"], "unreachable"),
}
# A code goes into the journal, so it must not be able to carry text.
_CODE = re.compile(r"[A-Z][A-Z0-9_]{0,39}")


class _Claim(Message):
    summary: str
    score: Fraction
    artifacts: list[str] = msgspec.field(default_factory=list)


def ended(
    attempt: Attempt,
    status: Ending,
    code: str,
    error: str,
    retry: Literal["anyone", "another", "nobody"] = "anyone",
) -> Attempt:
    """An end that says nothing about the agent's skill."""
    result = _result(attempt, status, error_code=code, error=head_bytes(error, _TEXT_BYTES))
    return msgspec.structs.replace(attempt, result=result, retry=retry)


def stopped(attempt: Attempt, latency_ms: float | None = None) -> Attempt:
    cause = "The orchestration stopped before this was done."
    attempt = ended(attempt, "aborted", "SAGE_ORCHESTRATION_STOPPED", cause)
    assert attempt.result
    attempt.result.latency_ms = latency_ms
    return attempt


def with_usage(attempt: Attempt, usage: ChildUsage, prices: TokenPrices | None) -> Attempt:
    if prices is None or usage == ChildUsage():
        return attempt
    cost = token_cost(prices, *msgspec.structs.astuple(usage))
    return msgspec.structs.replace(attempt, cost=attempt.sunk_cost + cost)


def provider_fault(child: ChildResult) -> str | None:
    if child.error is None or child.stop_reason == "completed":
        return None
    return _PROVIDER_FAULTS.get(child.error.code) or _PROVIDER_FAULTS.get(child.error.status)


def judge_child(attempt: Attempt, child: ChildResult, minimum: float, latency_ms: float) -> Attempt:
    if child.stop_reason == "aborted":
        return ended(attempt, "aborted", "SAGE_CHILD_ABORTED", "The child was stopped.", "nobody")
    if child.stop_reason != "completed":
        code = child.error.code if child.error else None
        cause = (
            child.error and child.error.message
        ) or f"The child stopped with `{child.stop_reason}` and no result."
        said = f"\nIt said: {child.text}" if child.text else ""
        code = code if code and _CODE.fullmatch(code) else "SAGE_CHILD_FAILED"
        failed = ended(attempt, "failed", code, cause + said, "another")
        failed.judged_by = "evidence" if child.started and not provider_fault(child) else None
        return failed
    try:
        claim = msgspec.convert(child.structured, _Claim)
    except msgspec.ValidationError as error:
        cause = f"The child's result is not a summary with a score from 0 to 1: {error}. It gave: {child.structured!r}"
        failed = ended(attempt, "failed", "SAGE_CHILD_RESULT_INVALID", cause, "another")
        failed.judged_by = "evidence"
        return failed
    return _judge_claim(attempt, claim, minimum, latency_ms)


def judge_run(attempt: Attempt, run: Run, prices: TokenPrices | None) -> Attempt:
    assert run.outcome
    outcome = run.outcome
    attempt = msgspec.structs.replace(attempt, run_id=run.run_id, cost=run_cost(run, prices))
    code = (outcome.provider_fault or outcome.classification).upper()
    if outcome.stop_reason == "completed":
        artifacts = [place for place in (outcome.branch, outcome.pr_url) if place]
        attempt.result = _result(
            attempt, "completed", 1.0, verified=True, summary=outcome.text, artifacts=artifacts
        )
    elif outcome.stop_reason == "aborted":
        attempt = ended(attempt, "aborted", code, outcome.text, "nobody")
    else:
        attempt = ended(
            attempt, "failed", code, outcome.text, "anyone" if code == "INTERRUPTED" else "another"
        )
    assert attempt.result
    attempt.result.latency_ms = outcome.active_ms
    return attempt


def _judge_claim(attempt: Attempt, claim: _Claim, minimum: float, latency_ms: float) -> Attempt:
    result = _result(
        attempt,
        "completed",
        claim.score,
        summary=head_bytes(claim.summary, _TEXT_BYTES),
        artifacts=[head_bytes(each, _ARTIFACT_BYTES) for each in claim.artifacts[:_ARTIFACTS]],
        latency_ms=latency_ms,
    )
    attempt = msgspec.structs.replace(attempt, result=result, judged_by="itself")
    if claim.score < minimum:
        result.status, result.error_code, attempt.retry = "failed", "SAGE_BELOW_MINIMUM", "another"
        result.error = (
            f"It scored its own work {claim.score:g}, below the minimum of {minimum:g}: {result.summary}"
        )
        result.summary = None
    return attempt


def _result(attempt: Attempt, status: Ending, score: float = 0.0, **details: Any) -> RequirementResult:
    cost = None if attempt.cost is None else attempt.cost - attempt.sunk_cost
    return RequirementResult(
        attempt.requirement, attempt.agent_id, status, score, run_id=attempt.run_id, cost=cost, **details
    )
