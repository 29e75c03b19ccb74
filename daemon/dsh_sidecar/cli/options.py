"""Arguments and options that several verbs share."""

import os
import re
from datetime import datetime
from typing import Annotated

import typer

from dsh_sidecar.cli.completing import lane_names, run_ids
from dsh_sidecar.clock import now_ms
from dsh_sidecar.protocol.errors import SidecarError

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"(\d{1,12}(?:\.\d+)?)\s*([smhdw])\s*"


def milliseconds(text: str) -> int:
    """Parses a duration such as 90s or 1h30m. A bare number could be any unit, so only 0 is taken."""
    if text != "0" and not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise typer.BadParameter(f"{text!r} is not a duration. Give a unit, as in 90s, 45m, 1h30m or 7d.")
    return round(sum(float(amount) * _UNIT_MS[unit] for amount, unit in re.findall(_AMOUNT, text)))


def moment(text: str) -> int:
    """Parses a time ago, or a date, which is local unless it names its zone."""
    try:
        is_date = re.match(r"\d{4}-", text)
        return max(
            0,
            int(datetime.fromisoformat(text).timestamp() * 1000)
            if is_date
            else now_ms() - milliseconds(text),
        )
    except (ValueError, typer.BadParameter):
        raise typer.BadParameter(
            f"{text!r} is not a time. Give how long ago, as in 12h or 7d, or a date, as in 2026-01-31T18:00."
        ) from None


def absolute(path: str) -> str:
    """The daemon has another current directory."""
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        raise SidecarError(
            "CWD_INVALID", "The current directory was deleted. Change to one that exists."
        ) from None


def variables(entries: list[str] | None) -> dict[str, str]:
    """Each entry is NAME=VALUE, or NAME to take the value from our own environment."""
    env = {}
    for name, has_value, value in (entry.partition("=") for entry in entries or []):
        if not has_value and name not in os.environ:
            raise SidecarError("ENV_INVALID", f"The variable {name} is not set. Export it, then try again.")
        env[name] = value if has_value else os.environ[name]
    return env


Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[
    str, typer.Argument(metavar="RUN", autocompletion=run_ids, help="A run's id, or a unique prefix of it.")
]
RunIds = Annotated[
    list[str], typer.Argument(metavar="RUN...", autocompletion=run_ids, help="Runs' ids, or unique prefixes.")
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Print the run's id and return. Its work then waits for `land`.")
]
InLane = Annotated[
    str | None,
    typer.Option("--lane", metavar="NAME", autocompletion=lane_names, help="Use this lane and no other."),
]
OnlyLane = Annotated[
    str | None, typer.Option("--lane", metavar="NAME", autocompletion=lane_names, help="Only this lane.")
]
Env = Annotated[
    list[str] | None,
    typer.Option(
        "--env",
        metavar="NAME[=VALUE]",
        help="Give baro a variable. For a credential, give only its name. Repeatable.",
    ),
]
Since = Annotated[
    int | None,
    typer.Option(parser=moment, metavar="WHEN", help="Only from then on: 12h or 7d ago, or 2026-01-31."),
]
Until = Annotated[int | None, typer.Option(parser=moment, metavar="WHEN", help="Only up to then.")]
Repository = Annotated[
    str | None,
    typer.Option("--repo", "--repository", metavar="DIR", help="Only this repository and its worktrees."),
]
