"""What every dsh host shares."""

from dataclasses import dataclass, field

from dsh_sidecar.bridge.inbox import Inbox
from dsh_sidecar.orchestration.service import Routing
from dsh_sidecar.protocol.rpc import Caller
from dsh_sidecar.runs.service import Runs
from dsh_sidecar.store.deliveries import Deliveries


class DeliveriesInTransit:
    """The outcomes that are on their way in a tool's result or a notice, and must not be sent again."""

    def __init__(self) -> None:
        self._by_carrier: dict[tuple[Caller, str], set[str]] = {}

    def __contains__(self, delivery: str) -> bool:
        return any(delivery in carried for carried in self._by_carrier.values())

    def add(self, caller: Caller, carrier: str, delivery: str) -> None:
        self._by_carrier.setdefault((caller, carrier), set()).add(delivery)

    def drop(self, caller: Caller, carrier: str) -> None:
        self._by_carrier.pop((caller, carrier), None)

    def drop_all(self, caller: Caller) -> None:
        self._by_carrier = {key: each for key, each in self._by_carrier.items() if key[0] is not caller}


@dataclass(frozen=True)
class Shared:
    runs: Runs
    routing: Routing
    deliveries: Deliveries
    inbox: Inbox
    in_transit: DeliveriesInTransit = field(default_factory=DeliveriesInTransit)
