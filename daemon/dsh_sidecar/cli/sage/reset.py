import sys
from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.sage.inputs import Learner
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.routing import SAGE_RESET, LearnerRef
from dsh_sidecar.text import plain


def command(
    learner: Learner = "default",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Forget all that a learner knows. `sage export` keeps a copy.

    Example: dsh-sidecar sage reset --yes
    """
    if not yes:
        if not sys.stdin.isatty():
            raise SidecarError("INVALID_PARAMS", "A reset cannot be undone. Pass --yes to go ahead.")
        typer.confirm(plain(f"Forget all that the learner {learner!r} knows?"), abort=True, err=True)
    reset = call(SAGE_RESET, LearnerRef(learner))
    if as_json:
        print_json(reset)
    else:
        print(plain(f"The learner {learner!r} starts afresh, at revision {reset.revision}."))
