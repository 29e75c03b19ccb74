"""The `dsh.*` methods, which the plugin's shim calls."""

from dsh_sidecar.bridge.service import Bridge
from dsh_sidecar.protocol import dsh
from dsh_sidecar.protocol.rpc import Handler, Method


def handlers(bridge: Bridge) -> dict[Method, Handler]:
    return {
        dsh.DSH_ATTACH: bridge.attach,
        dsh.DSH_SESSION: bridge.change_session,
        dsh.DSH_CALL: bridge.call,
        dsh.DSH_CANCEL: bridge.cancel,
        dsh.DSH_RECEIVED: bridge.received,
        dsh.DSH_ACT: bridge.act,
    }
