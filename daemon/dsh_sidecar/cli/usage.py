import os
from typing import Annotated, Literal

import typer

from dsh_sidecar.cli.describe import dollars
from dsh_sidecar.cli.options import Json, Since, Until
from dsh_sidecar.cli.output import print_json, styled, table_lines, terminal_columns
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.lanes import GetUsage, UsageRow
from dsh_sidecar.protocol.methods import USAGE_GET
from dsh_sidecar.text import counted

_LONGEST_BAR = 24


def command(
    since: Since = None,
    until: Until = None,
    by: Annotated[Literal["repo", "lane", "day"], typer.Option(help="What each row stands for.")] = "repo",
    as_json: Json = False,
) -> None:
    """Show what was spent, and what came of it.

    Example: dsh-sidecar usage --since 7d --by lane
    """
    table = call(USAGE_GET, GetUsage(since, until, by))
    if as_json:
        print_json(table)
        return
    if not table.total.runs:
        print("No run has finished in that time." if since or until else "No run has finished yet.")
        return
    rows = [*(_cells(_short(row.key), row) for row in table.rows), _cells("total", table.total)]
    header, *lines, total = table_lines([by.upper(), "RUNS", "SOLVED", "LANDED", "PER SOLVED", "COST"], rows)
    width = max(map(len, [header, *lines]))
    room = min(_LONGEST_BAR, terminal_columns() - width - 2)
    dearest = max((row.cost_usd for row in table.rows), default=0)
    print(header)
    for row, line in zip(table.rows, lines, strict=True):
        has_bar = room > 0 and row.cost_usd > 0
        print(f"{line:<{width}}  {styled(_bar(room * row.cost_usd / dearest), 'cyan')}" if has_bar else line)
    print(f"{styled(total, 'bold')}\n\n{_sources(table.total)}")


def _cells(name: str, row: UsageRow) -> list[str]:
    cost = f"{dollars(row.cost_usd)}{' + ?' if row.unknown_cost_runs else ''}"
    counts = (f"{count:,}" for count in (row.runs, row.solved, row.landed))
    is_unknown = row.unknown_cost_runs and not row.cost_usd
    return [name, *counts, *(["?", "?"] if is_unknown else [dollars(row.cost_per_solved_usd), cost])]


def _short(key: str) -> str:
    home = os.path.expanduser("~/")
    return f"~/{key.removeprefix(home)}" if key.startswith(home) else key


def _bar(cells: float) -> str:
    whole, eighths = divmod(max(1, round(cells * 8)), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _sources(total: UsageRow) -> str:
    text = f"baro reported {dollars(total.reported_usd)}, and {dollars(total.priced_usd)} was priced from tokens."
    if total.unknown_cost_runs:
        runs = counted(total.unknown_cost_runs, "run")
        text += f"\nThe cost of {runs} is unknown (?). A lane's `tokenPrices` can fill that in."
    return text
