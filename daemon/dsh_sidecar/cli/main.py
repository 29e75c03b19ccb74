"""The entry point. It loads as little as it can, because start-up is most of a command's cost."""

import gc
import io
import os
import sys

from dsh_sidecar.cli.output import print_error
from dsh_sidecar.protocol.errors import SidecarError


def main() -> None:
    if sys.platform != "linux":
        sys.exit("dsh-sidecar runs on Linux only: it needs Linux's subreapers and /proc to leave no orphan.")
    _mend_standard_streams()
    # Nearly all of a command's objects come from imports. Searching them for garbage took a fifth of its time.
    gc.set_threshold(100_000)
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            gc.freeze()
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(141)  # As SIGPIPE would. A normal exit would try the flush again.
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        os._exit(1)


def _mend_standard_streams() -> None:
    # In this order each takes its own descriptor, which the daemon's socket would otherwise get.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    # A locale that lacks a character must not cost the rest of the output.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _dispatch(args: list[str]) -> None:
    as_json = "--json" in (args[: args.index("--")] if "--" in args else args)
    try:
        # Scripts and prompts run this all day, and typer would triple its cost.
        if args in (["status"], ["status", "--json"]):
            from dsh_sidecar.cli.overview import print_overview

            print_overview({}, as_json=as_json)
        else:
            from dsh_sidecar.cli.app import run_app

            run_app(args, as_json=as_json)
    except SidecarError as error:
        print_error(error, as_json=as_json)
        sys.exit(error.exit_code)
