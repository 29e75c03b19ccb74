"""Reads a text file that a person saved."""

import sys

from dsh_sidecar.protocol.errors import SidecarError

_MAX_CHARACTERS = 8 * 1024 * 1024


def read_text(path: str, limit: int = _MAX_CHARACTERS) -> str:
    """The text of `path`, or of standard input for `-`, without a BOM and with `\\n` line ends."""
    name = "standard input" if path == "-" else path
    try:
        with open(
            sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-"
        ) as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise SidecarError("FILE_INVALID", f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SidecarError("FILE_INVALID", f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise SidecarError("FILE_INVALID", f"{name} holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    if len(text) > limit:
        raise SidecarError("FILE_INVALID", f"{name} is over the limit of {limit:,} characters. Shorten it.")
    return text
