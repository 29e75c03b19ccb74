"""What to do about a finished run, as a code and in words."""

from dsh_sidecar.baro.verdict import Verdict, is_completed
from dsh_sidecar.lanes.openings import local_time
from dsh_sidecar.protocol.runs import Classification, NextAction
from dsh_sidecar.runs.records import Request, Result

Step = tuple[NextAction, str]


def next_step(request: Request, result: Result, verdict: Verdict) -> Step:
    def verb(name: str, rest: str = "") -> str:
        return f"`dsh-sidecar {name} {request.run_id}{rest}`"

    revise, retry = verb("revise", ' "…"'), verb("retry")
    if result.followed_by and (result.review != "pending" or not is_completed(verdict.classification)):
        return "nothing", f"See run {result.followed_by}, which took it up."
    if result.review == "landed":
        is_proven = verdict.classification == "succeeded"
        return (
            "nothing",
            "Nothing: the work has landed."
            if is_proven
            else "The work has landed. Test it before you rely on it.",
        )
    if result.reviewed_at:
        return "nothing", "Nothing: it was discarded."
    if (note := result.review_note) and note.code:
        if note.code == "LAND_BLOCKED":
            return "land", f"Clear what is in the way, then run {verb('land')}."
        return "revise", f"{revise} has the work redone on top of the branch as it is now."
    if is_completed(verdict.classification):
        if verdict.pr_url:
            return "nothing", f"Review the pull request, {verdict.pr_url}."
        if result.review is None:
            return "nothing", "Nothing was changed, so there is nothing to land."
        if verdict.classification == "succeeded":
            return "land", f"Read it with {verb('diff')}, then run {verb('land')}."
        return "test_then_land", f"Read it with {verb('diff')} and test it yourself, then run {verb('land')}."

    again = f"{retry} goes on from what had merged" if result.trail.merged else f"{retry} starts it again"
    if refusal := verdict.refusal:
        if refusal.provider_fault == "login":
            mend = "Add credit to the account." if refusal.kind == "credit" else "Log in to the agent's CLI."
            return "log_in", " ".join(filter(None, [mend, verdict.hint, f"Then {again}."]))
        when = (
            f"The limit resets on {local_time(refusal.resets_at)}. Then"
            if refusal.resets_at
            else "Later, or with `--lane`,"
        )
        return "retry_later", f"{when} {again}."
    if verdict.missing_env:
        return "pass_credentials", f"{verdict.hint} Then {again}."
    revision: Step | None = (
        ("revise", f"Say what to mend with {revise}, or start afresh with {retry}.")
        if result.review
        else None
    )
    steps: dict[Classification, Step | None] = {
        "limit_reached": ("raise_limit", f"{again}, with a new budget. Raise the limit if it was too low."),
        "token_ceiling": ("split_goal", "Split the goal into smaller ones."),
        "setup_failed": ("fix_setup", f"Put that right. Then {again}."),
        "push_failed": ("push", f"Put that right, then push {result.branch or 'the branch'} yourself."),
        "unverified": (
            "test_then_land",
            f"Test it yourself, then run {verb('land', ' --force')}. A `check` command would test it for you.",
        ),
        "not_started": ("retry", f"Retry or revise the run that it follows. Then {again}."),
        "verification_failed": revision,
        "goal_rejected": revision,
        "stories_failed": revision,
    }
    return steps.get(verdict.classification) or (
        "retry",
        f"{verdict.hint} Then {again}." if verdict.hint else f"{again}.",
    )
