from typing import Annotated

import typer

from dsh_sidecar.cli.options import Json, milliseconds
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.methods import RUN_CLEAN
from dsh_sidecar.protocol.runs import CleanRuns
from dsh_sidecar.text import counted, plain

_DAY_MS = 86_400_000


def command(
    older_than: Annotated[
        int | None,
        typer.Option(
            parser=milliseconds, metavar="TIME", help="Remove runs that ended this long ago; 0 removes all."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Remove old finished runs.

    Live runs, work that awaits review, spending and learning are never touched.

    Example: dsh-sidecar clean --older-than 7d
    """
    cleaned = call(RUN_CLEAN, CleanRuns(older_than and older_than / _DAY_MS))
    if as_json:
        print_json(cleaned)
        return
    print(f"Removed {counted(cleaned.runs_removed, 'finished run')}, {cleaned.bytes_freed / 1e6:,.1f} MB.")
    for left in cleaned.leftovers:
        print(
            plain(
                "\n  ".join(
                    [f"\nUnmerged work that nobody reviewed is kept in {left.repository}:", *left.branches]
                )
            )
        )
    if cleaned.leftovers:
        print("\nRead it with `git show REF`, and remove it with `git update-ref -d REF`.")
