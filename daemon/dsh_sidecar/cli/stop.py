from dsh_sidecar.client.lifecycle import stop_daemon


def command() -> None:
    """Stop the daemon. Its runs go on.

    The next daemon takes them over. To stop a run, use `cancel`.

    Example: dsh-sidecar stop
    """
    print("The daemon has stopped. Its runs go on." if stop_daemon() else "The daemon is not running.")
