import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.output import print_aside, print_json, styled
from dsh_sidecar.cli.paging import page
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.methods import RUN_DIFF
from dsh_sidecar.protocol.review import Diff
from dsh_sidecar.protocol.runs import DiffRun

_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069]")


def command(
    run_id: RunId,
    path: Annotated[
        str | None,
        typer.Argument(metavar="[PATH]", help="Only this file or folder, from the repository's top."),
    ] = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the changed files, with no patch.")] = False,
    as_json: Json = False,
) -> None:
    """Show what a finished run changed.

    In a terminal it is coloured and paged. In a pipe it is a patch that `git apply` takes.

    Example: dsh-sidecar diff 3fa9 src/
    """
    diff = call(RUN_DIFF, DiffRun(run_id, stat, path))
    if as_json:
        print_json(diff)
    elif not diff.files:
        print_aside(
            f"It changed nothing at {path}, counted from {diff.repository}."
            if path
            else "It changed nothing."
        )
    elif stat:
        print("\n".join(map(_visible, describe.changed_files(diff.files, len(diff.files)))))
    elif sys.stdout.isatty():
        page(_for_reading(_patch(diff, path).decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(_patch(diff, path))


def _patch(diff: Diff, path: str | None) -> bytes:
    """git is asked for one that could not be sent, being too large or not UTF-8."""
    if not diff.is_cut:
        return diff.patch.encode()
    command = ["git", "-C", diff.repository, "--literal-pathspecs", "diff-tree", "-p", "-M", "--binary"]
    done = subprocess.run(
        [*command, diff.from_commit, diff.to_commit, "--", *filter(None, [path])], capture_output=True
    )
    if done.returncode:
        raise SidecarError("GIT_FAILED", done.stderr.decode(errors="replace"))
    return done.stdout


def _for_reading(patch: str) -> Iterator[str]:
    part = "header"
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            part = "header"
        elif line.startswith("@@ "):
            part = "hunk"
        elif line == "GIT binary patch":
            part = "binary"
            yield "A binary file.\n"
        if part != "binary":
            style = "bold" if part == "header" else _LINE_STYLES.get(line[:1], "")
            yield styled(_visible(line), style) + "\n"


def _visible(line: str) -> str:
    """Controls are spelt out, not dropped: whoever reviews the work must see that they are there."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], line)
