"""Words a run's outcome for a model or a person: the verdict, why, what to do next, where the work is, the cost.

Each part has a byte budget of its own, so a long reason cannot push the branch out of the 4 KiB.
"""

from dsh_sidecar.baro.verdict import Verdict, stop_reason
from dsh_sidecar.protocol.runs import Classification, Outcome, Question
from dsh_sidecar.runs.next_step import next_step
from dsh_sidecar.runs.records import Request, Result, Trail
from dsh_sidecar.text import counted, duration, head_bytes, one_line

_TEXT_BYTES = 4096
_LEAD_BYTES, _WORK_BYTES, _COST_BYTES = 1400, 900, 500
_FILES_NAMED = 8

_VERDICTS: dict[Classification, str] = {
    "succeeded": "baro succeeded.",
    "untested": "The work is UNTESTED: baro finished, but no test covered it.",
    "contract_open": "baro merged and verified every story, but could not prove the whole goal.",
    "cancelled": "The run was cancelled before it finished.",
    "limit_reached": "The run was stopped at its limit before it finished.",
    "interrupted": "The run was interrupted before it finished.",
    "not_started": "The run was not started.",
    "setup_failed": "The workspace could not be set up, so baro was not started.",
    "no_result": "baro ended without a result, so nothing is certified.",
    "token_ceiling": "baro failed: a story ran out of context.",
    "goal_rejected": "baro failed: its review judged that the goal is NOT met.",
    "push_failed": "baro failed to push. The work exists only on this machine.",
    "verification_failed": "baro failed: the merged work does not pass verification.",
    "unverified": "baro could not verify the merged work.",
    "stories_failed": "baro failed: some stories were left incomplete.",
    "planning_failed": "baro failed to plan the goal.",
    "failed": "baro failed.",
}


def outcome_of(request: Request, result: Result) -> Outcome:
    trail, verdict, changes = result.trail, result.trail.verdict, result.trail.changes
    assert verdict
    action, step = next_step(request, result, verdict)
    times = [each.taught.active_ms for each in trail.attempts if each.taught.active_ms is not None]
    active_ms = sum(times) if times else None
    lead = _fitted(_lead(result, verdict, step), _LEAD_BYTES)
    work = _fitted(_where(result, verdict), _WORK_BYTES)
    cost = _fitted([*_lanes(trail), _cost(result, active_ms)], _COST_BYTES)
    # The evidence and the notes share what is left.
    room = _TEXT_BYTES - 4 - len((lead + work + cost).encode())
    details = _fitted(verdict.details, room // 2)
    notes = _fitted(_notes(result, room - len(details.encode())), room - len(details.encode()))
    details = _fitted(verdict.details, room - len(notes.encode()))
    return Outcome(
        stop_reason=stop_reason(verdict.classification),
        classification=verdict.classification,
        abort_code=verdict.abort_code,
        stories_completed=result.progress.completed,
        commits=changes.commits if changes else 0,
        branch=result.branch,
        pr_url=verdict.pr_url,
        text="\n".join(filter(None, [lead, details, work, notes, cost])),
        provider_fault=verdict.refusal.provider_fault if verdict.refusal else None,
        active_ms=active_ms,
        reason=verdict.reason,
        next_step=step,
        next_action=action,
        files=changes.files if changes else [],
        files_changed=changes.file_count if changes else 0,
        failed_to_land=result.review == "pending" and bool(result.why_not_in_checkout),
    )


def _fitted(lines: list[str], budget: int) -> str:
    return head_bytes("\n".join(lines), budget) if budget > 10 else ""


def _lead(result: Result, verdict: Verdict, step: str) -> list[str]:
    progress, headline = result.progress, _VERDICTS[verdict.classification]
    if result.why_not_in_checkout:
        why = head_bytes(one_line(result.why_not_in_checkout, 400), 400)
        headline = f"The work is NOT in the checkout: {why}\n{headline}"
    facts = [f"Outcome: {verdict.classification}", f"{progress.completed} of {progress.total} stories merged"]
    if verdict.abort_code:
        facts.append(f"abort code {verdict.abort_code}")
    reason = [f"Reason: {head_bytes(verdict.reason, 560)}"] if verdict.reason != headline else []
    return [headline, "; ".join(facts) + ".", *reason, f"Next: {step}"]


def _where(result: Result, verdict: Verdict) -> list[str]:
    trail, base, changes, lines = result.trail, result.trail.base, result.trail.changes, []
    if verdict.pr_url:
        lines.append(f"Pull request: {verdict.pr_url}")
    elif verdict.no_pr_reason:
        lines.append(f"No pull request was opened: {head_bytes(verdict.no_pr_reason, 240)}")
    if trail.stranded:
        lines.append(f"The work is still in its workspace, {trail.stranded.path}.")
    if base:
        start = (
            f"{base.branch or 'a detached HEAD'} at {base.commit[:8]}"
            + base.is_snapshot * ", with uncommitted changes"
        )
        if changes:
            lines.append(
                f"Branch: {result.branch or changes.commit[:12]}, {counted(changes.commits, 'commit')} on {start}."
            )
        elif not trail.stranded:
            lines.append(f"Nothing was changed. The base was {start}.")
    if (note := result.review_note) and not note.code:
        lines.append(note.text + (f" To undo it: {note.undo}" if note.undo and len(note.undo) < 330 else ""))
    if changes and changes.files:
        names = one_line(", ".join(file.path for file in changes.files[:_FILES_NAMED]), 260)
        more = f" and {changes.file_count - _FILES_NAMED:,} more" * (changes.file_count > _FILES_NAMED)
        lines.append(f"Changed {counted(changes.file_count, 'file')}: {names}{more}.")
    if trail.extras:
        lines.append(f"Unmerged work is kept in: {', '.join(trail.extras)}")
    return lines


def _lanes(trail: Trail) -> list[str]:
    attempts = [each.shown for each in trail.attempts]
    if not attempts:
        return []
    earlier = ", ".join(
        f"{each.lane} ({each.provider_fault or each.classification})" for each in attempts[-4:-1]
    )
    return [f"Lane: {attempts[-1].reason}" + f" Before it: {earlier}." * bool(earlier)]


def _notes(result: Result, room: int) -> list[str]:
    warnings = [f"Warning: {warning.text}" for warning in result.warnings]
    share = (room - sum(map(len, warnings))) // max(1, len(result.questions)) - 60
    return [_settled(question, max(120, share)) for question in result.questions] + warnings


def _settled(question: Question, budget: int) -> str:
    asked, answer = (" ".join(text.split()) for text in (question.text, question.answer or ""))
    answer = head_bytes(answer, max(budget // 2, budget - len(asked.encode())))
    asked = head_bytes(asked, budget - len(answer.encode()))
    endings = {
        "answered": f"Answered: {answer}",
        "left_to_baro": "Nobody answered, so baro decided.",
        None: "It was not answered.",
    }
    return f"baro asked: {asked} {endings[question.settled]}"


def _cost(result: Result, active_ms: int | None) -> str:
    usage = result.usage
    if active_ms is None:
        return "Nothing was spent." if not usage.input_tokens else ""
    if not (usage.input_tokens or usage.output_tokens or usage.cost_usd):
        return f"Took {duration(active_ms)}. baro reported no tokens and no cost."
    cost = "cost not reported" if usage.cost_usd is None else f"${usage.cost_usd:,.2f}"
    return (
        f"Took {duration(active_ms)}. Used at least {usage.input_tokens:,} input and {usage.output_tokens:,} "
        f"output tokens, {cost} (a lower bound: baro does not report every call)."
    )
