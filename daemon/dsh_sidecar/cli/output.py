"""Plain output, for a terminal or a pipe. `status` loads this, so it imports little."""

import json
import os
import sys

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain

_MIN_LAST_COLUMN = 12
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def print_json(value: object) -> None:
    # Escaped to ASCII, so that no control character of any kind reaches a terminal.
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None, default=_as_builtins), flush=True)


def _as_builtins(message: object) -> object:
    import msgspec

    return msgspec.to_builtins(message)


def print_error(error: SidecarError, *, as_json: bool) -> None:
    if as_json:
        print_json({"error": {"code": error.code, "message": error.message, **error.data}})
    # A person who sends the JSON to a file or a pipe must still see that it failed.
    if not as_json or (sys.stderr.isatty() and not sys.stdout.isatty()):
        print_aside(f"error: {error.message}")


def print_aside(text: str) -> None:
    """For the person, where standard output is for a program."""
    sys.stdout.flush()
    print(plain(text), file=sys.stderr)


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def styled(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and has_colour() else text


def terminal_columns() -> int:
    """0 in a pipe, where nothing is cut."""
    return os.get_terminal_size().columns if sys.stdout.isatty() else 0


def print_table(header: list[str], rows: list[list[str]], *, optional: list[str] | None = None) -> None:
    print("\n".join(table_lines(header, rows, optional=optional)))


def table_lines(header: list[str], rows: list[list[str]], *, optional: list[str] | None = None) -> list[str]:
    """To fit a terminal, the last column is cut, and then the `optional` ones are left out in turn."""
    lines = [[" ".join(plain(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(_width(line[column]) for line in lines) for column in range(len(header))]
    columns = terminal_columns()
    room = columns - sum(widths[:-1]) - 2 * len(widths[:-1])
    if columns and optional and room < min(widths[-1], max(_MIN_LAST_COLUMN, columns // 4)):
        cut = header.index(optional[0])
        header, *rows = [line[:cut] + line[cut + 1 :] for line in lines]
        return table_lines(header, rows, optional=optional[1:])
    table = []
    for *cells, last in lines:
        padded = [cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=False)]
        table.append(
            "  ".join([*padded, _cut(last, max(room, _MIN_LAST_COLUMN)) if columns else last]).rstrip()
        )
    return table


def _cut(text: str, room: int) -> str:
    if _width(text) <= room:
        return text
    text = text[:room]
    while _width(text) >= room:
        text = text[:-1]
    return text + "…"


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(2 if east_asian_width(each) in "WF" else not combining(each) for each in text)
