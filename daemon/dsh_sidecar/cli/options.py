"""Arguments and options that several verbs share."""

import os
import re
from typing import Annotated

import typer

from dsh_sidecar.protocol.errors import SidecarError

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a unique prefix of it.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the run's id and return at once.")]

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([smhd])\s*"


def milliseconds(text: str) -> int:
    """Parses a duration such as 90s or 1h30m. A bare number could be any unit, so only 0 is taken."""
    if text != "0" and not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise typer.BadParameter(f"{text!r} is not a duration. Give a unit, as in 90s, 45m, 1h30m or 7d.")
    return round(sum(float(amount) * _UNIT_MS[unit] for amount, unit in re.findall(_AMOUNT, text)))


def variables(entries: list[str]) -> dict[str, str]:
    """Each entry is NAME=VALUE, or NAME to take the value from our own environment."""
    env = {}
    for name, has_value, value in (entry.partition("=") for entry in entries):
        if not has_value and name not in os.environ:
            raise SidecarError("ENV_INVALID", f"The variable {name} is not set. Export it, then try again.")
        env[name] = value if has_value else os.environ[name]
    return env
