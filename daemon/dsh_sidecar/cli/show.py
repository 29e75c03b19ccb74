from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.orchestration import orchestration_instead, print_orchestration
from dsh_sidecar.cli.output import print_json, styled
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_GET
from dsh_sidecar.protocol.orchestration import SAGE_GET
from dsh_sidecar.protocol.runs import Run, RunRef
from dsh_sidecar.text import plain

_COST_NOTES = {"reported": "", "priced": " (priced from tokens)", "unknown": ", cost unknown"}


def command(run_id: RunId, as_json: Json = False) -> None:
    """Show a run or an orchestration in full.

    Example: dsh-sidecar show 3fa9
    """
    try:
        run = call(RUN_GET, RunRef(run_id))
    except SidecarError as error:
        print_orchestration(orchestration_instead(error, SAGE_GET, run_id), as_json=as_json)
        return
    if as_json:
        print_json(run)
        return
    for name, value in _facts(run).items():
        if value and value != "-":
            print(plain(f"{name:<12}{value}"))
    for title, lines in _sections(run).items():
        if any(lines):
            print(f"\n{styled(title, 'bold')}")
            print("\n".join(f"  {line}".rstrip() for line in plain("\n".join(lines)).split("\n")))


def _facts(run: Run) -> dict[str, str | None]:
    dates = {"Submitted": run.created_at, "Started": run.started_at, "Finished": run.finished_at}
    return {
        "Run": run.run_id,
        "Label": None if run.label == run.goal else run.label,
        "State": describe.standing(run),
        "Activity": None if run.outcome else run.activity,
        "Review": run.review,
        "Followed by": run.followed_by,
        "Repository": run.repository,
        "Directory": None if run.cwd == run.repository else run.cwd,
        "Base": describe.start_point(run.base) if run.base else None,
        "Lane": run.lane,
        "Stories": describe.story_count(run),
        **{name: describe.local_time(at) for name, at in dates.items() if at},
        "Time": describe.elapsed(run),
        "Cost": describe.dollars(run.usage.cost_usd),
        "Withheld": ", ".join(run.withheld_env),
        "Stream": run.stream_path,
        "baro's log": run.baro_log_path,
    }


def _sections(run: Run) -> dict[str, list[str]]:
    outcome = run.outcome
    return {
        "Goal": [run.goal],
        "Attempts": [
            f"{describe.attempt_line(number, attempt)}"
            f"{_COST_NOTES[attempt.cost_source] if attempt.classification else ''}\n  {attempt.reason}"
            for number, attempt in enumerate(run.attempts, 1)
        ],
        "Stories": [
            f"{describe.STORY_MARKS[story.state]} {story.id}  {story.title}"
            f"  ({': '.join(filter(None, [story.state, describe.story_detail(story, run.stories)]))})"
            for story in run.stories
        ],
        "Milestones": [describe.milestone_line(milestone) for milestone in run.milestones],
        "Changed files": describe.changed_files(outcome.files, outcome.files_changed) if outcome else [],
        "Warnings": [warning.text for warning in run.warnings],
        "Waiting": describe.waits(run),
        "Outcome": [outcome.text] if outcome else [],
        "Review": describe.review_lines(run),
    }
