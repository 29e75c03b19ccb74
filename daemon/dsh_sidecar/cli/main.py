"""The entry point. It loads as little as it can, because start-up is most of a command's cost."""

import io
import os
import sys

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain

_USAGE_ERRORS = ("COMMAND_NOT_FOUND", "CREDENTIAL_EXPOSED", "RUN_NOT_FOUND", "RUN_AMBIGUOUS")


def main() -> None:
    if sys.platform != "linux":
        sys.exit("dsh-sidecar runs on Linux only: it needs Linux's subreapers and /proc to leave no orphan.")
    # A locale that lacks a character must not cost the rest of the output.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except SidecarError as error:
        print(f"error: {plain(error.message)}", file=sys.stderr)
        sys.exit(2 if "INVALID" in error.code or error.code in _USAGE_ERRORS else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # As SIGPIPE would. A normal exit would try the flush again.


def _dispatch(args: list[str]) -> None:
    # Scripts and prompts run these two all day, and typer would triple their cost.
    if args in (["status"], ["status", "--json"]):
        from dsh_sidecar.cli.overview import print_overview

        print_overview(as_json="--json" in args)
    elif args[:1] == ["run"] and (options := _plain_run_options(args[1:])):
        from dsh_sidecar.cli.submitting import submit_goal

        submit_goal(
            options["goal"],
            cwd=options.get("--cwd", "."),
            program=options.get("--command"),
            detach="--detach" in options,
            as_json="--json" in options,
        )
    else:
        from dsh_sidecar.cli.app import run_app

        run_app(args)


def _plain_run_options(args: list[str]) -> dict[str, str] | None:
    """A goal and the commonest options. None for anything else, errors included, which typer explains."""
    options = {}
    remaining = iter(args)
    for arg in remaining:
        if arg in ("--detach", "--json"):
            options[arg] = ""
        elif arg in ("--cwd", "--command") and (value := next(remaining, None)):
            options[arg] = value
        elif arg.startswith("-") or "goal" in options:
            return None
        else:
            options["goal"] = arg
    return options if "goal" in options else None
