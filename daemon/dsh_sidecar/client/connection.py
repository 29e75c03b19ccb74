"""Calls the daemon with the wire types."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from dsh_sidecar.client.channel import Channel, open_if_up
from dsh_sidecar.client.lifecycle import lock_holder, open_channel
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.rpc import Method, P, R

N = TypeVar("N", bound=msgspec.Struct)

_GLANCE_SECONDS = 3
_BAD_VALUE = re.compile(r"Invalid params for \S+: (.*) - at `\$\.(.*)`\. Its named params")


class Connection:
    def __init__(self, channel: Channel) -> None:
        self.path = channel.path
        self._channel = channel

    def call(self, method: Method[P, R], params: P) -> R:
        try:
            return self.call_as_written(method, msgspec.to_builtins(params))
        except SidecarError as error:
            # The person gave an option, not params, and needs no list of those.
            if not (fault := _BAD_VALUE.match(error.message)):
                raise
            raise SidecarError(error.code, f"Invalid value for `{fault[2]}`. {fault[1]}.") from None

    def call_as_written(self, method: Method[Any, R], params: Mapping[str, object]) -> R:
        """For params from a person's file, whose mistakes the daemon explains best."""
        return msgspec.convert(self._channel.call(method.name, params), method.result)

    def call_while_told(
        self, method: Method[P, R], params: P, notification: Method[N, Any], hear: Callable[[N], None]
    ) -> R:
        """Passes on the notifications that arrive before the result."""
        self._channel.send(method.name, msgspec.to_builtins(params))
        while "result" not in (message := self._channel.receive()):
            hear(msgspec.convert(message["params"], notification.params))
        return msgspec.convert(message["result"], method.result)


@contextmanager
def connect(*, start: bool = True) -> Iterator[Connection]:
    with open_channel(start=start) as channel:
        yield Connection(channel)


def call(method: Method[P, R], params: P) -> R:
    """One call, on a connection of its own."""
    with connect() as daemon:
        return daemon.call(method, params)


def call_as_written(method: Method[Any, R], params: Mapping[str, object]) -> R:
    with connect() as daemon:
        return daemon.call_as_written(method, params)


def call_if_up(method: Method[P, R], params: P) -> R | None:
    """None unless a daemon is running and answers soon. Connecting alone would make systemd start one."""
    if lock_holder() and (channel := open_if_up()):
        channel.socket.settimeout(_GLANCE_SECONDS)
        with channel, suppress(SidecarError, TimeoutError):
            return Connection(channel).call(method, params)
    return None
