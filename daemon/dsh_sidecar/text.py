"""Other people's text, made safe and short enough to show."""

import re

# Escape sequences go whole. Bidirectional overrides count as controls: they can disguise text.
_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def plain(text: str) -> str:
    """`text` without anything that a terminal would obey. Tabs and newlines stay."""
    return text if text.isprintable() else _CONTROLS.sub("", text)


def one_line(text: str, limit: int) -> str:
    """`text` as a single plain line of at most `limit` characters."""
    if len(text) <= limit and text.isprintable():
        return text
    line = " ".join(plain(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def head_bytes(text: str, limit: int) -> str:
    """The start of `text`, in at most `limit` bytes of UTF-8."""
    data = text.encode()
    return text if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def tail_bytes(text: str, limit: int) -> str:
    """The end of `text`, in at most `limit` bytes of UTF-8."""
    data = text.encode()
    return text if len(data) <= limit else "…" + data[3 - limit :].decode(errors="ignore")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(ms: float) -> str:
    minutes, seconds = divmod(max(0, round(ms / 1000)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
