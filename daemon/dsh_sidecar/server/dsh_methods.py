"""The `dsh.*` methods, which the plugin's shim calls."""

from dsh_sidecar.bridge.service import Bridge
from dsh_sidecar.protocol import dsh
from dsh_sidecar.protocol.rpc import Endpoint


def endpoints(bridge: Bridge) -> list[Endpoint]:
    return [
        dsh.DSH_ATTACH.served_by(bridge.attach),
        dsh.DSH_SESSION.served_by(bridge.change_session),
        dsh.DSH_CALL.served_by(bridge.call),
        dsh.DSH_CANCEL.served_by(bridge.cancel),
        dsh.DSH_LEAVE.served_by(bridge.leave),
        dsh.DSH_RECEIVED.served_by(bridge.received),
        dsh.DSH_ACT.served_by(bridge.act),
        dsh.DSH_INBOX.served_by(bridge.read_inbox),
    ]
