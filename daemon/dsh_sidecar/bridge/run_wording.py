"""A run in words, for a model and for dsh's jobs list."""

from typing import Literal

from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper.masking import Masker
from dsh_sidecar.protocol.dsh import JobEnd
from dsh_sidecar.protocol.review import Diff, ReviewNote
from dsh_sidecar.protocol.runs import Question, Run
from dsh_sidecar.text import counted, head_bytes, one_line

_JOB_STATUS: dict[str, Literal["completed", "killed", "failed"]] = {
    "completed": "completed",
    "aborted": "killed",
}
_REVIEW: dict[str | None, str] = {"pending": "awaits review"}
_STORIES_SHOWN = 40
_OUTCOME_BYTES = 4096
# dsh cuts a tool's result at about 50,000 characters.
_FILES_SHOWN = 100
_PATCH_BYTES = 30_000
_OUTLIVES_PROGRAM = "It takes longer than a program may wait, so it is NOT done yet. Do not start it again."


def facts(run: Run) -> dict[str, str]:
    """What a program in code mode gets beside the text."""
    return {"runId": run.run_id, "state": run.state} | ({"review": run.review} if run.review else {})


def started(run: Run, job_id: str | None) -> str:
    job = f" as job {job_id}" if job_id else ""
    lines = [
        f"baro is {'queued' if run.state == 'queued' else 'running'} in the background{job}.",
        f"run_id: {run.run_id}",
        *([] if run.origin.background else [_OUTLIVES_PROGRAM]),
        *_remarks(run),
        "You will be told when it ends, even if dsh restarts. baro_control can check on it or steer it.",
    ]
    return "\n".join(lines)


def reviewed(run: Run) -> str:
    note = run.review_note or ReviewNote(f"The work is {run.review}.")
    undo = f"\nTo undo: {note.undo}" if note.undo else ""
    return f"{note.text}{undo}\nrun_id: {run.run_id}"


def diff(changes: Diff, secrets: list[str]) -> str:
    lines = [counted(len(changes.files), "changed file") + ":"]
    lines += [f"{file.path} +{file.added} -{file.removed}" for file in changes.files[:_FILES_SHOWN]]
    if len(changes.files) > _FILES_SHOWN:
        lines.append(f"and {len(changes.files) - _FILES_SHOWN} more")
    # An agent may have written a credential into a file, and this text goes to a model's provider.
    whole_patch = Masker(masking_rules(secrets)).mask_text(changes.patch)
    patch = head_bytes(whole_patch, _PATCH_BYTES)
    if changes.is_cut or patch != whole_patch:
        whole = f"git diff {changes.from_commit} {changes.to_commit}"
        lines.append(f"The patch is not all here. Give `path` for a part of it, or run `{whole}`.")
    return "\n".join([*lines, "", patch])


def progress(run: Run) -> str:
    if run.outcome:
        return ", ".join(filter(None, [run.outcome.classification, _REVIEW.get(run.review, run.review)]))
    if run.hold:
        return f"waiting ({run.hold.reason})"
    stage = {"queued": "queued", "waiting": "waiting for an answer"}.get(run.state, run.phase)
    return f"{stage}, {run.progress.completed}/{run.progress.total} stories" if run.progress.total else stage


def summary(run: Run) -> str:
    return f"{run.label} ({progress(run)}) run_id: {run.run_id}"


def status(run: Run) -> str:
    """Of a finished run, its outcome."""
    if run.outcome:
        footer = f"{_review_hint(run)}\nrun_id: {run.run_id}"
        return head_bytes(run.outcome.text, _OUTCOME_BYTES - len(footer)) + footer
    lines = [summary(run)]
    if question := _open_question(run):
        lines.append(_asks(run, question))
    lines += _remarks(run)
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
    said = _remarks(last_seen) if last_seen else []
    lines += [remark for remark in _remarks(run) if remark not in said]
    question = _open_question(run)
    if run.outcome:
        lines += ["", run.outcome.text + _review_hint(run)]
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


def _review_hint(run: Run) -> str:
    """The outcome's text names the command line's verbs, which a sandboxed agent cannot use."""
    return "\nIn dsh, baro_control can diff, land, revise, discard or retry it." * (run.review == "pending")


def _remarks(run: Run) -> list[str]:
    return [f"Warning: {warning.text}" for warning in run.warnings] + ([run.hold.text] if run.hold else [])


def _open_question(run: Run) -> Question | None:
    return run.question if run.question and not run.question.settled else None


def _asks(run: Run, question: Question) -> str:
    return (
        f"baro asks: {question.text}\n"
        f"Answer with baro_control (question_id: {question.id}), in the panel or with "
        f"`dsh-sidecar answer {run.run_id} TEXT`. Otherwise baro will decide."
    )
