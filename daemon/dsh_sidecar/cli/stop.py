from dsh_sidecar.cli.leaving import live_runs, print_fates
from dsh_sidecar.client.lifecycle import stop_daemon


def command() -> None:
    """Stop the daemon. Its runs go on.

    The next daemon takes them over. To stop a run, use `cancel`, and to hold the queue, `pause`.

    Example: dsh-sidecar stop
    """
    runs = live_runs()
    if not stop_daemon():
        print("The daemon is not running.")
        return
    print("The daemon has stopped.")
    print_fates(
        runs,
        credentials="Credentials are kept for an hour. After that, a run that needs one "
        "waits for `dsh-sidecar resume`.",
    )
