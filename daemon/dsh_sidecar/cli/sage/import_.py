from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.cli.sage.inputs import Learner
from dsh_sidecar.client.learning_files import import_learning


def command(
    file: Annotated[str, typer.Argument(help="The file, which is only read. - is standard input.")],
    learner: Learner = "default",
    replace: Annotated[
        bool, typer.Option("--replace", help="Let an export overwrite what was learned.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import an export of ours, or what dsh-sage-router learned.

    dsh-sage-router's storage file and session logs add their evidence, each outcome once.

    Example: dsh-sidecar sage import ~/.dsh/storages/sage_router_learning.json
    """
    imported = import_learning(file, learner, replace=replace)
    if as_json:
        print_json(imported)
    elif imported.changed:
        print(f"Imported. The learner is at revision {imported.revision}; `dsh-sidecar sage stats` shows it.")
    else:
        print("The learner holds all of this already. Nothing changed.")
