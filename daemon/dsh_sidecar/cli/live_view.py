"""A run drawn live in a terminal. All text goes through `Text`, which reads no markup."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.prompting import can_prompt, open_prompt
from dsh_sidecar.protocol.runs import Question, Run, Story
from dsh_sidecar.text import plain

_PHASES = ("intake", "architect", "planning", "executing", "finalizing")
_STORY_STYLES = {"running": "cyan", "merged": "green", "failed": "red", "suspended": "yellow"}
_ATTEMPTS_SHOWN = 3
_FIXED_ROWS = 10 + _ATTEMPTS_SHOWN


@contextmanager
def open_live_view() -> Iterator[Callable[[Run], None]]:
    console = Console()
    shown: Run | None = None
    live = Live(
        console=console,
        refresh_per_second=2,
        transient=True,
        get_renderable=lambda: _draw(shown, console) if shown else "",
    )
    prompted_for: Question | None = None
    prompt = ExitStack()

    def show(run: Run) -> None:
        nonlocal shown, prompted_for
        shown = run
        if run.question != prompted_for:
            prompt.close()
            prompted_for = run.question if can_prompt() else None
            if prompted_for:
                # Redrawing would wipe out what is being typed.
                live.stop()
                console.print(Text(plain(describe.notices(run)[-1]), "yellow"))
                prompt.enter_context(open_prompt(run.run_id, prompted_for.id))
        if not prompted_for:
            live.start()
            live.refresh()

    with live, prompt:
        yield show
    if shown:
        console.print(Group(_draw(shown, console), ""))


def _draw(run: Run, console: Console) -> RenderableType:
    parts: list[RenderableType] = [
        _line((run.label, "bold")),
        *_attempts(run),
        _phases(run, console.width),
        _totals(run, console.width),
    ]
    parts += _stories(run.stories, max(3, console.height - _FIXED_ROWS))
    if run.activity and not run.outcome:
        parts.append(_line((run.activity, "dim")))
    return Group(*parts, *(Text(plain(notice), "yellow") for notice in describe.notices(run)))


def _line(*pieces: tuple[str, str]) -> Text:
    return Text.assemble(*((plain(text), style) for text, style in pieces), no_wrap=True, overflow="ellipsis")


def _attempts(run: Run) -> list[Text]:
    return [
        _line((describe.attempt_line(number, attempt), "dim" if attempt.classification else ""))
        for number, attempt in enumerate(run.attempts, 1)
    ][-_ATTEMPTS_SHOWN:]


def _phases(run: Run, width: int) -> Text:
    if run.state == "queued":
        return _line(("held" if run.hold else "queued: waiting for a free slot", "yellow"))
    if run.stage in ("preparing", "setup"):
        return _line((f"▸ {run.stage}", "bold cyan"))
    phases = [*_PHASES, *filter(None, [run.stage])]
    now = phases.index(run.stage or run.phase)
    outcome = run.outcome
    # The marks carry the meaning where there is no colour.
    current = (
        ("▸", "bold cyan")
        if not outcome
        else ("✓", "green")
        if outcome.stop_reason == "completed"
        else ("✗", "red")
    )
    looks = [("✓", "green")] * now + [current] + [("·", "dim")] * (len(phases) - now - 1)
    pieces = [(f"{mark} {phase}  ", style) for phase, (mark, style) in zip(phases, looks, strict=True)]
    return _line(*(pieces if sum(len(text) for text, _ in pieces) <= width else [pieces[now]]))


def _totals(run: Run, width: int) -> Table:
    progress, cost = run.progress, run.usage.cost_usd
    facts = [
        f"{describe.story_count(run)} stories" if progress.total else "no stories yet",
        *([describe.elapsed(run)] if run.started_at else []),
        *([] if cost is None else [f"≥ {describe.dollars(cost)}"]),
    ]
    bar = ProgressBar(
        progress.total or 1, progress.completed, width=min(30, width // 4), complete_style="cyan"
    )
    row = Table.grid(padding=(0, 2))
    row.add_row(bar, _line((" · ".join(facts), "")))
    return row


def _stories(stories: list[Story], room: int) -> list[RenderableType]:
    shown = [story for story in stories if story.state != "dropped"]
    hidden = max(0, len(shown) - room)
    if hidden:
        urgency = {"failed": 0, "running": 1, "merged": 3}
        shown = sorted(shown, key=lambda story: urgency.get(story.state, 2))[:room]
    lines: list[RenderableType] = [
        _line(
            (
                f"  {describe.STORY_MARKS[story.state]} {story.id}",
                _STORY_STYLES.get(story.state, "dim"),
            ),
            (f"  {story.title}  ", ""),
            (describe.story_detail(story, stories), "red" if story.error else "dim"),
        )
        for story in shown
    ]
    return [*lines, _line((f"  and {hidden} more", "dim"))] if hidden else lines
