from typing import Annotated

import msgspec
import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.sage.inputs import Learner
from dsh_sidecar.client.connection import call
from dsh_sidecar.paths import open_privately
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import SAGE_EXPORT, LearnerRef
from dsh_sidecar.text import plain


def command(
    file: Annotated[str, typer.Argument(help="Where to write it. - is standard output.")] = "-",
    learner: Learner = "default",
    as_json: Json = False,
) -> None:
    """Write out all that a learner knows, as JSON of names and numbers.

    Example: dsh-sidecar sage export learning.json
    """
    export = call(SAGE_EXPORT, LearnerRef(learner))
    if file == "-":
        print_json(export)
        return
    try:
        # An earlier export may be the only copy of what it holds.
        with open(file, "x", encoding="utf-8", opener=open_privately) as output:
            output.write(msgspec.json.encode(export).decode() + "\n")
    except OSError as error:
        raise SidecarError(
            "FILE_INVALID", f"Cannot write {file}: {error.strerror}. Give another path."
        ) from None
    if as_json:
        print_json({"file": file, "revision": export.revision})
    else:
        print(plain(f"Wrote revision {export.revision} to {file}."))
