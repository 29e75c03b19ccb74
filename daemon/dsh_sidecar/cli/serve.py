import os

from dsh_sidecar.client.spawning import DAEMON_COMMAND


def command() -> None:
    """Run the daemon in the foreground.

    It logs to stderr. Ctrl-C stops it, and its runs go on.

    Example: dsh-sidecar serve
    """
    # A fresh interpreter, so that the daemon does not carry typer for life.
    os.execv(DAEMON_COMMAND[0], DAEMON_COMMAND)
