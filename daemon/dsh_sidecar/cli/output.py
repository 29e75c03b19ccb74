"""Plain output, for a terminal or a pipe."""

import json
import os
import sys

from dsh_sidecar.text import plain

_MIN_LAST_COLUMN = 12


def print_json(value: object) -> None:
    # Escaped to ASCII, so that no control character of any kind reaches a terminal.
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def print_table(header: list[str], rows: list[list[str]], *, optional: list[str] | None = None) -> None:
    """To fit a terminal, the last column is cut, and then the `optional` ones are left out in turn."""
    lines = [[" ".join(plain(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header) - 1)]
    columns = os.get_terminal_size().columns if sys.stdout.isatty() else 0
    room = columns - sum(widths) - 2 * len(widths)
    if columns and room < _MIN_LAST_COLUMN and optional:
        cut = header.index(optional[0])
        header, *rows = [line[:cut] + line[cut + 1 :] for line in lines]
        print_table(header, rows, optional=optional[1:])
        return
    room = max(room, _MIN_LAST_COLUMN)
    for *cells, last in lines:
        if columns and len(last) > room:
            last = last[: room - 1] + "…"
        print("  ".join([*map(str.ljust, cells, widths), last]).rstrip())
