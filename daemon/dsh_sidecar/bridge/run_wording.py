"""A run in words, for a model and for dsh's jobs list."""

from typing import Literal

from dsh_sidecar.protocol.dsh import JobEnd
from dsh_sidecar.protocol.runs import Question, Run, StartRun
from dsh_sidecar.text import head_bytes, one_line

_JOB_STATUS: dict[str, Literal["completed", "killed", "failed"]] = {
    "completed": "completed",
    "aborted": "killed",
}
_STORIES_SHOWN = 40
_OUTCOME_BYTES = 4096


def approval_request(request: StartRun) -> str:
    reach = "" if request.local_only else " It may push and open a pull request."
    return (
        f"Start baro in {request.cwd}? Its agents run outside the sandbox, without further prompts.{reach} "
        f"Goal: {one_line(request.goal, 600)}"
    )


def started(run: Run, job_id: str | None) -> str:
    job = f" as job {job_id}" if job_id else ""
    lines = [
        f"baro is {'queued' if run.state == 'queued' else 'running'} in the background{job}.",
        f"run_id: {run.run_id}",
        *(f"Warning: {warning.text}" for warning in run.warnings),
        "You will be told when it ends, even if dsh restarts. baro_control can check on it or steer it.",
    ]
    return "\n".join(lines)


def progress(run: Run) -> str:
    if run.outcome:
        return run.outcome.classification
    stage = {"queued": "queued", "waiting": "waiting for an answer"}.get(run.state, run.phase)
    return f"{stage}, {run.progress.completed}/{run.progress.total} stories" if run.progress.total else stage


def summary(run: Run) -> str:
    return f"{run.label} ({progress(run)}) run_id: {run.run_id}"


def status(run: Run) -> str:
    """Of a finished run, its outcome."""
    if run.outcome:
        footer = f"\nrun_id: {run.run_id}"
        return head_bytes(run.outcome.text, _OUTCOME_BYTES - len(footer)) + footer
    lines = [summary(run)]
    if question := _open_question(run):
        lines.append(_asks(run, question))
    lines += [f"Warning: {warning.text}" for warning in run.warnings]
    if run.activity:
        lines.append(f"Latest: {run.activity}")
    for story in run.stories[:_STORIES_SHOWN]:
        error = f" ({one_line(story.error, 200)})" if story.error else ""
        lines.append(f"- {story.id} {story.state}: {story.title}{error}")
    if len(run.stories) > _STORIES_SHOWN:
        lines.append(f"- and {len(run.stories) - _STORIES_SHOWN} more")
    if run.usage.cost_usd is not None:
        lines.append(f"Cost so far: at least ${run.usage.cost_usd:.2f}")
    return "\n".join(lines)


def job_output(run: Run, last_seen: Run | None, cursor: int) -> str:
    """What has happened since the milestone `cursor`."""
    lines = [milestone.text for milestone in run.milestones if milestone.seq > cursor]
    warned = last_seen.warnings if last_seen else []
    lines += [f"Warning: {warning.text}" for warning in run.warnings if warning not in warned]
    question = _open_question(run)
    if run.outcome:
        lines += ["", run.outcome.text]
    elif question and not (last_seen and _open_question(last_seen) == question):
        lines.append(_asks(run, question))
    elif run.activity and not (last_seen and last_seen.activity == run.activity):
        lines.append(run.activity)
    return "".join(f"{line}\n" for line in lines)


def job_end(run: Run, *, announce: bool) -> JobEnd | None:
    """dsh's notice holds only the detail, so the verdict goes there."""
    if not run.outcome:
        return None
    verdict = run.outcome.text.partition("\n")[0]
    ending = _JOB_STATUS.get(run.outcome.stop_reason, "failed")
    return JobEnd(ending, f"{verdict} run_id: {run.run_id}", announce)


def _open_question(run: Run) -> Question | None:
    return run.question if run.question and not run.question.settled else None


def _asks(run: Run, question: Question) -> str:
    return (
        f"baro asks: {question.text}\n"
        f"Answer with baro_control, in the panel or with `dsh-sidecar answer {run.run_id} TEXT`. "
        "Otherwise baro will decide."
    )
