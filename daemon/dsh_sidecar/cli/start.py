from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import connect


def command(as_json: Json = False) -> None:
    """Start the daemon, unless it is running.

    Example: dsh-sidecar start
    """
    with connect() as daemon:
        hello = daemon.call("hello") | {"socket": daemon.path}
    print_json(hello) if as_json else print(
        "The daemon is running: pid {pid}, socket {socket}".format_map(hello)
    )
