"""Words a run's outcome for the model: the verdict, why, where the work is, and what it cost.

Each part has a byte budget of its own, so a long reason cannot push the branch out of the 4 KiB.
"""

from msgspec import Struct, field

from dsh_sidecar.baro.outcome import StopCause, classify, provider_fault, stop_reason
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.protocol.runs import Classification, Outcome, Question, RunWarning, Usage
from dsh_sidecar.text import counted, duration, head_bytes, one_line, plain, tail_bytes

_VERDICT_BYTES, _WHY_BYTES, _WORK_BYTES, _NOTES_BYTES, _COST_BYTES = 500, 1850, 900, 640, 200

_VERDICTS: dict[Classification, str] = {
    "succeeded": "baro succeeded.",
    "contract_open": "baro merged and verified every story, but could not prove the whole goal. "
    "Check the open points before you rely on it.",
    "cancelled": "The run was cancelled before baro finished.",
    "limit_reached": "The run was stopped at its limit before baro finished.",
    "interrupted": "The run was interrupted before baro finished: its keeper was stopped or the machine restarted.",
    "no_result": "baro ended without a result, so nothing is certified.",
    "token_ceiling": "baro failed: a story ran out of context. Split the goal into smaller ones.",
    "goal_rejected": "baro failed: its review judged that the goal is NOT met.",
    "push_failed": "baro failed to push. The work exists only on this machine.",
    "verification_failed": "baro failed: the merged work does not pass verification.",
    "unverified": "baro could not verify the merged work. Test it yourself before you rely on it.",
    "stories_failed": "baro failed: some stories were left incomplete.",
    "planning_failed": "baro failed to plan the goal.",
    "failed": "baro failed.",
}
_FAULT_HINTS = {
    "rate_limit": "The model's provider is rate limited or out of quota. Retry later, or use another --llm lane.",
    "login": "The agent CLI is not logged in. Log in to it, or pass its API key in `env`.",
}
_STDERR_HINTS = {
    "Failed to acquire session lock": "Another baro is running in this directory. Wait for it to end.",
    "process could not start": "An agent CLI is missing from PATH. Install it, or choose another with --llm.",
    "goal cannot be satisfied as stated": "Restate the goal so that it answers baro's question.",
    "Orchestrator terminated": "baro's orchestrator died. Check the branch: merged work is still on it.",
    "Usage:": "baro refused its command line. Check `args`.",
}


class Work(Struct):
    """What git shows of the run."""

    branch: str | None = None
    commits: int = 0
    checked_out: str | None = None
    fast_forwarded: str | None = None
    recovery_branches: list[str] = field(default_factory=list)


class Ending(Struct):
    """What is known of a run's end, apart from its stream."""

    stopped: StopCause | None = None
    exit_code: int | None = None
    active_ms: int | None = None
    stderr: str = ""
    work: Work = field(default_factory=Work)
    questions: list[Question] = field(default_factory=list)
    warnings: list[RunWarning] = field(default_factory=list)


def conclude(state: Folded, ending: Ending) -> Outcome:
    classification = classify(state, ending.stopped)
    fault = provider_fault(state, classification, ending.stderr)
    reported_commits = int(state.done.stats.total_commits) if state.done else 0
    commits = ending.work.commits if ending.work.branch else reported_commits
    parts = [
        (_verdict(state, ending, classification, fault), _VERDICT_BYTES),
        (_why(state, ending, classification), _WHY_BYTES),
        (_where(state, ending.work, commits), _WORK_BYTES),
        (_notes(ending), _NOTES_BYTES),
        ([_cost(state.usage, ending.active_ms)], _COST_BYTES),
    ]
    return Outcome(
        stop_reason=stop_reason(classification),
        classification=classification,
        abort_code=state.done.abort_code if state.done else None,
        stories_completed=state.progress().completed,
        commits=commits,
        branch=ending.work.branch,
        pr_url=state.pr_url,
        text="\n".join(head_bytes("\n".join(lines), budget) for lines, budget in parts if lines),
        provider_fault=fault,
        active_ms=ending.active_ms,
    )


def _verdict(state: Folded, ending: Ending, classification: Classification, fault: str | None) -> list[str]:
    progress = state.progress()
    facts = [f"Outcome: {classification}", f"{progress.completed} of {progress.total} stories merged"]
    if classification == "limit_reached":
        facts.append("timeoutMs ran out" if ending.stopped == "timeout" else "maxCostUsd was spent")
    if state.done and state.done.verification_status:
        facts.append(f"verification {one_line(state.done.verification_status, 20)}")
    if state.done and state.done.abort_code:
        facts.append(f"abort code {state.done.abort_code}")
    lines = [_VERDICTS[classification], "; ".join(facts) + "."]
    if fault:
        lines.append(f"Next: {_FAULT_HINTS[fault]}")
    elif classification == "no_result":
        lines += [f"Next: {hint}" for words, hint in _STDERR_HINTS.items() if words in ending.stderr][:1]
    return lines


def _why(state: Folded, ending: Ending, classification: Classification) -> list[str]:
    lines = []
    if classification == "no_result":
        lines.append(_exit_line(ending.exit_code))
        if stderr := plain(ending.stderr).strip():
            lines.append(f"Its stderr ends:\n{tail_bytes(stderr, 1100)}")
    if state.push_error and classification != "push_failed":
        lines.append(f"The push failed: {state.push_error}")
    if classification == "succeeded":
        return lines
    if state.done:
        label = "Open" if classification == "contract_open" else "Reason"
        lines.append(f"{label}: {head_bytes(state.done.abort_reason or 'baro gave none.', 500)}")
        checks = [check for check in state.done.verification.commands or () if check.status != "passed"][:3]
        for check in checks:
            lines.append(
                f"`{check.command}` {check.status}:\n{tail_bytes(check.tail.strip(), 1100 // len(checks))}"
            )
    if classification == "push_failed" and (stderr := plain(ending.stderr).strip()):
        # baro's own reason may blame a rebase. What git said is on stderr.
        lines.append(f"Its stderr ends:\n{tail_bytes(stderr, 800)}")
    stories = state.stories.values()
    lines += [
        f"{s.id} failed ({s.title}): {one_line(s.error or '', 240)}" for s in stories if s.state == "failed"
    ]
    if unfinished := [s.id for s in stories if s.state in ("pending", "running", "suspended")]:
        lines.append(f"Not finished: {', '.join(unfinished)}")
    return lines


def _exit_line(code: int | None) -> str:
    if code is None:
        return "baro did not start."
    return f"baro was killed by signal {-code}." if code < 0 else f"baro exited with code {code}."


def _where(state: Folded, work: Work, commits: int) -> list[str]:
    if work.branch:
        place = " (checked out)" if work.checked_out == work.branch else ""
        lines = [f"Branch: {work.branch}{place}, {counted(commits, 'commit')}."]
    elif commits:
        lines = [f"baro reports {counted(commits, 'commit')}, but git shows no new branch."]
    else:
        lines = ["git shows no new branch or commit."]
    if work.fast_forwarded:
        lines.append(f"{work.fast_forwarded} was moved forward to it.")
    if state.pr_url:
        lines.append(f"Pull request: {state.pr_url}")
    if work.recovery_branches:
        lines.append(f"Unmerged work is kept on: {', '.join(work.recovery_branches)}")
    return lines


def _notes(ending: Ending) -> list[str]:
    lines = []
    for question in ending.questions:
        settled = {
            "answered": f"Answered: {one_line(question.answer or '', 120)}",
            "left_to_baro": "Nobody answered, so baro decided.",
            None: "It was not answered.",
        }[question.settled]
        lines.append(f"baro asked: {one_line(question.text, 200)} {settled}")
    return lines + [f"Warning: {warning.text}" for warning in ending.warnings]


def _cost(usage: Usage, active_ms: int | None) -> str:
    took = "" if active_ms is None else f"Took {duration(active_ms)}. "
    cost = "cost not reported" if usage.cost_usd is None else f"${usage.cost_usd:,.2f}"
    return (
        f"{took}Used at least {usage.input_tokens:,} input and {usage.output_tokens:,} output tokens, {cost} "
        "(a lower bound: baro does not report every call)."
    )
