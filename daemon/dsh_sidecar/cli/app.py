"""Builds the typer app, with only the verb that was asked for."""

import importlib
import os
import sys
from typing import Annotated

import typer

from dsh_sidecar import __version__
from dsh_sidecar.protocol.errors import SidecarError

_VERBS = (
    *("run", "status", "show", "follow", "wait", "logs", "answer", "send", "cancel"),
    *("diff", "land", "discard", "revise", "retry", "pause", "resume", "lanes", "usage", "clean"),
    *("sage", "setup", "uninstall", "doctor", "demo", "serve", "start", "stop"),
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"dsh-sidecar {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Supervise baro runs and route work for DeepSeek Harness.

    Example: dsh-sidecar run "Add CSV export to the reports page"
    """


def run_app(args: list[str], *, as_json: bool) -> None:
    # At a Tab, bash passes the line in one variable and the other shells in another.
    typed = (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()[1:]
    verbs = [word for word in (args or typed)[:1] if word in _VERBS] or _VERBS
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=verbs is _VERBS or not args,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for verb in verbs:
        command = importlib.import_module(f"dsh_sidecar.cli.{verb}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=verb)
        else:
            app.command(verb)(command)
    # A markdown list is text, not an option. The space that says so is trimmed from a goal later.
    args = [f" {arg}" if arg.startswith("- ") else arg for arg in args]
    try:
        sys.exit(app(args, prog_name="dsh-sidecar", standalone_mode=not as_json))
    except typer.TyperException as error:
        raise SidecarError("INVALID_USAGE", error.format_message()) from None
    except typer.Abort:
        raise SidecarError("ABORTED", "You did not confirm it, so nothing was done.") from None
