"""What several of the `sage` verbs take."""

import json
import math
from collections import Counter
from typing import Annotated, Any

import typer

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.textfile import read_text

Learner = Annotated[str, typer.Option(metavar="NAME", help="The learner. Each name learns apart.")]
ConfigFile = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="A JSON file with SAGE's config: the agents.")
]


def read_object(path: str) -> dict[str, Any]:
    name = "standard input" if path == "-" else path
    try:
        value = json.loads(read_text(path), object_pairs_hook=_checked_object)
    except (ValueError, RecursionError) as error:
        raise SidecarError("FILE_INVALID", f"{name} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(value, dict):
        raise SidecarError("FILE_INVALID", f"{name} must hold one JSON object, in braces.")
    return value


def _checked_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python's parser would keep the last of two keys, and let NaN through."""
    counts = Counter(key for key, _ in pairs)
    for key, value in pairs:
        if counts[key] > 1:
            raise ValueError(f"the key {key!r} is given twice")
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{key!r} is not a finite number")
    return dict(pairs)
