"""What a person is asked to approve: all of the goal, and what will land where. dsh shows it as one paragraph."""

from dsh_sidecar.protocol.runs import Run
from dsh_sidecar.protocol.sage import Decision, Task
from dsh_sidecar.settings.layers import Settings
from dsh_sidecar.text import counted, one_line, plain

_OUTSIDE = "outside the sandbox, without further prompts"
# More than this may not fit in dsh's prompt, which then scrolls without saying so.
_SHORT_TEXT = 400


def of_run(goal: str, cwd: str, settings: Settings, *, background: bool) -> str:
    return (
        f"Start baro on a private copy of {cwd}? Its agents run {_OUTSIDE}. "
        f"{_destination(settings, cwd, attended=not background)} {_in_full('Goal', goal)}"
    )


def of_follow_up(run: Run, settings: Settings, revision: str | None) -> str:
    words = [_in_full("Revision", revision)] if revision else []
    return " ".join(
        [
            f"{'Revise' if revision else 'Retry'} {_named(run)} in a new run? Its agents run {_OUTSIDE}.",
            _destination(settings, run.cwd, attended=False),
            *words,
            _in_full("Goal", run.goal),
        ]
    )


def of_landing(run: Run) -> str:
    assert run.outcome
    branch = run.base and run.base.branch
    if run.base and run.base.is_snapshot:
        target = f"as uncommitted changes in {run.repository}"
    else:
        target = f"on {f'the branch {branch}' if branch else 'the current branch'} of {run.repository}"
    paths = one_line(", ".join(file.path for file in run.outcome.files), _SHORT_TEXT)
    warning = "" if run.outcome.stop_reason == "completed" else " It did NOT complete."
    return (
        f"Land {_named(run)} {target}?{warning} Its verdict is {run.outcome.classification}, and it changes "
        f"{counted(run.outcome.files_changed, 'file')}: {paths}. {_in_full('Goal', run.goal)}"
    )


def of_plan(cwd: str, route_id: str, planned: tuple[Task, Decision] | None, settings: Settings) -> str:
    risk = (
        f"Steps that go to baro, now or in a replan, run {_OUTSIDE}. "
        f"{_destination(settings, cwd, attended=True)}"
    )
    if planned is None:
        return f"Run SAGE's plan {route_id} in {cwd}? {risk}"
    task, decision = planned
    steps = [
        f"Step {each.name} by {decision.assignments[each.name]}: {each.description or each.name}"
        for each in task.requirements
        if each.name in decision.assignments
    ]
    return (
        f"Run SAGE's plan in {cwd}? {risk} {_in_full('Goal', ' • '.join(filter(None, [task.goal, *steps])))}"
    )


def _destination(settings: Settings, cwd: str, *, attended: bool) -> str:
    if settings.pushes:
        return "It may push a new branch and open a pull request, and nothing lands by itself."
    if settings.land == "never" or (settings.land == "attended" and not attended):
        return "The work waits for review on a new branch, and nothing lands by itself."
    place = "in the checkout" if settings.base in (None, "head", "working") else f"on {settings.base} of"
    return f"Completed work lands by itself, {place} {cwd}."


def _named(run: Run) -> str:
    return f'"{run.label}" ({run.run_id})'


def _in_full(name: str, text: str) -> str:
    size = f" ({len(text):,} characters, read to the end)" if len(text) > _SHORT_TEXT else ""
    return f"{name}{size}: {plain(text)}"
