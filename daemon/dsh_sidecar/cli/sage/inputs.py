"""What several of the `sage` verbs take."""

from typing import Annotated, Any

import typer

from dsh_sidecar.client.strict_json import parse_json
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.textfile import read_text

Learner = Annotated[str, typer.Option(metavar="NAME", help="The learner. Each name learns apart.")]
ConfigFile = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="A JSON file with SAGE's config: the agents.")
]


def read_object(path: str) -> dict[str, Any]:
    name = "standard input" if path == "-" else path
    try:
        value = parse_json(read_text(path))
    except ValueError as error:
        raise SidecarError("FILE_INVALID", f"{name} is not valid JSON: {error}. Correct it.") from None
    if not isinstance(value, dict):
        raise SidecarError("FILE_INVALID", f"{name} must hold one JSON object, in braces.")
    return value
