import msgspec

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import connect
from dsh_sidecar.protocol.methods import HELLO
from dsh_sidecar.protocol.rpc import Empty


def command(as_json: Json = False) -> None:
    """Start the daemon, unless it is running.

    Example: dsh-sidecar start
    """
    with connect() as daemon:
        hello = daemon.call(HELLO, Empty())
    if as_json:
        print_json(msgspec.to_builtins(hello) | {"socket": daemon.path})
    else:
        print(f"The daemon is running: pid {hello.pid}, socket {daemon.path}")
