"""The report that `status` prints: what needs you, what is under way, and what awaits review.

Importing msgspec would double the command's cost. So replies are read as `_Fields`, which have the wire
types' attributes, and only mypy loads those types.
"""

from __future__ import annotations

from itertools import groupby

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.output import print_json, styled, table_lines, terminal_columns
from dsh_sidecar.client.lifecycle import open_channel
from dsh_sidecar.clock import now_ms
from dsh_sidecar.text import counted, duration, one_line, plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_sidecar.protocol.orchestration import OrchestrationList
    from dsh_sidecar.protocol.runs import Run, RunList

# A failure needs you for this long, which covers a weekend.
RECENT_FAILURE_MS = 3 * 86_400_000
MOST_RUNS = 1000

_NEWEST = 10
_HEADER = ["RUN", "STATE", "REPO", "LANE", "AGE", "COST", "GOAL"]
_SECTIONS = {
    "Needs you": "yellow",
    "Running": "cyan",
    "Queued": "cyan",
    "Awaits review": "green",
    "Finished": "bold",
}
_LONGEST_NOTE = 400
_TOLD_AT_THE_START = ("dirty_tree", "files_left_out")


class _Fields(dict[str, object]):
    def __getattr__(self, name: str) -> object:
        first, *rest = name.split("_")
        return self.get(first + "".join(map(str.title, rest)))


def print_overview(filters: dict[str, object], *, as_json: bool, finished: int | None = None) -> None:
    """`filters` are params of `run.list`. Without `finished`, no run that needs a person is left out."""
    with open_channel() as daemon:

        def listed(**params: object) -> RunList:
            query = {"state": "finished", "limit": MOST_RUNS, "brief": not as_json, **filters, **params}
            found: RunList = daemon.call("run.list", query, _Fields)
            return found

        is_search = bool(filters.keys() - {"cwd", "repository"})
        # A live run belongs to every period that reaches the present.
        live = listed(state="live", **({} if "until" in filters else {"since": None}))
        failed = listed(failed=True, since=filters.get("since", now_ms() - RECENT_FAILURE_MS)).runs
        if finished is not None:
            ended = listed(limit=finished).runs if finished else []
        elif is_search:
            ended = listed().runs
        else:
            ended = [*listed(limit=_NEWEST).runs, *failed, *listed(review="pending").runs]
        plans: OrchestrationList = daemon.call("sage.list", {"live": True}, _Fields)
    ended.sort(key=lambda run: -run.created_at)
    # A run that ended between two calls is in both.
    runs = list({run.run_id: run for run in live.runs + ended}.values())
    if as_json:
        pending = {"pendingReview": live.pending_review} if live.pending_review else {}
        print_json({"runs": runs, "orchestrations": plans.orchestrations, **pending})
        return
    if runs:
        _print_sections(runs, {run.run_id for run in failed})
    else:
        print("No run matches." if filters else 'No runs. Start one with: dsh-sidecar run "your goal"')
    if plans.orchestrations:
        from dsh_sidecar.cli.orchestration import print_orchestrations

        print()
        print_orchestrations(plans.orchestrations)
    _print_footer(runs, live.pending_review or 0, is_full=is_search and len(ended) == MOST_RUNS)


def _print_sections(runs: list[Run], failed: set[str]) -> None:
    # Live runs stand in the queue's order.
    runs = [run for run in reversed(runs) if not run.outcome] + [run for run in runs if run.outcome]
    names = _repository_names({run.repository or run.cwd for run in runs})
    rows = [_row(run, names[run.repository or run.cwd]) for run in runs]
    header, *lines = table_lines(_HEADER, rows, optional=["COST", "LANE", "AGE", "REPO"])
    sections: dict[str, list[tuple[Run, str]]] = {title: [] for title in _SECTIONS}
    for run, line in zip(runs, lines, strict=True):
        sections[_section(run, failed)].append((run, line))
    print(styled(header, "dim"))
    for title, members in sections.items():
        if members:
            print(f"\n{styled(f'{title} ({len(members)})', _SECTIONS[title])}")
        # A whole queue can be held for one reason, which is then given once.
        for _, alike in groupby(members, lambda member: member[0].hold or member[0].run_id):
            group = list(alike)
            print("\n".join(line for _, line in group))
            run, each = group[0][0], f"Each of these {len(group)}: " * (len(group) > 1)
            for note in _notes(run, has_failed=run.run_id in failed):
                print(styled(_indented(each + note), "" if title == "Needs you" else "dim"))


def _section(run: Run, failed: set[str]) -> str:
    waits_for_person = run.question or (run.hold and (run.hold.needs_person or run.hold.reason == "login"))
    if waits_for_person or run.run_id in failed or _landing_refusal(run):
        return "Needs you"
    if not run.outcome:
        return "Queued" if run.state == "queued" else "Running"
    return "Awaits review" if run.review == "pending" else "Finished"


def _row(run: Run, repository: str) -> list[str]:
    state = describe.standing(run)
    if run.review and run.review != "pending":
        state = run.review
    elif _landing_refusal(run):
        state = "not landed"
    elif state == "executing":
        state += f" {describe.story_count(run)}"
    age = (
        describe.elapsed(run)
        if run.state == "running"
        else duration(now_ms() - (run.finished_at or run.created_at))
    )
    return [
        run.run_id,
        state,
        repository,
        run.lane or "-",
        age,
        describe.dollars(run.usage.cost_usd),
        run.label,
    ]


def _notes(run: Run, *, has_failed: bool) -> list[str]:
    if refusal := _landing_refusal(run):
        return [one_line(refusal, _LONGEST_NOTE)]
    if run.outcome and has_failed:
        return [one_line(text, _LONGEST_NOTE) for text in (run.outcome.reason, run.outcome.next_step) if text]
    if run.outcome:
        return [f"Run {run.followed_by} retries it."] if run.followed_by and run.review == "pending" else []
    news = [f"Warning: {each.text}" for each in run.warnings if each.code not in _TOLD_AT_THE_START]
    return [line for notice in news + describe.waits(run) for line in plain(notice).splitlines()]


def _landing_refusal(run: Run) -> str | None:
    note = run.review_note
    return note.text if run.review == "pending" and note and note.code else None


def _indented(note: str, indent: str = "    ") -> str:
    columns = terminal_columns()
    if not columns or len(indent + note) <= columns:
        return indent + note
    import textwrap

    return textwrap.fill(
        note, columns, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _repository_names(paths: set[str]) -> dict[str, str]:
    """Each one's last folder, with as many above it as tell it from the others."""
    names = {}
    for path in paths:
        folders = path.split("/")
        tails = ("/".join(folders[-count:]) for count in range(1, len(folders)))
        names[path] = next(
            (tail for tail in tails if sum(other.endswith(f"/{tail}") for other in paths) == 1), path
        )
    return names


def _print_footer(runs: list[Run], pending: int, *, is_full: bool) -> None:
    shown = sum(run.review == "pending" for run in runs)
    lines = ["To review: dsh-sidecar diff RUN, then land, revise or discard it."] if shown else []
    if pending > shown:
        lines.append(
            f"Not listed: {counted(pending - shown, 'run')} awaiting review. See: dsh-sidecar status --review pending"
        )
    if is_full:
        lines.append(f"Only the newest {MOST_RUNS:,} are listed. --until reaches older ones.")
    if lines:
        print(styled("\n".join(["", *lines]), "dim"))
