"""The order in which a task's requirements can run."""

from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

from dsh_sidecar.protocol.sage import Requirement


def run_order(requirements: Sequence[Requirement], completed: Collection[str] = ()) -> list[Requirement]:
    """The unfinished requirements in waves, each after all it depends on, and by name within a wave.

    Raises `graphlib.CycleError`.
    """
    pending = {each.name: each for each in requirements if each.name not in completed}
    sorter = TopologicalSorter(
        {name: [need for need in each.depends_on if need in pending] for name, each in pending.items()}
    )
    sorter.prepare()
    order: list[Requirement] = []
    while wave := sorted(sorter.get_ready()):
        order.extend(pending[name] for name in wave)
        sorter.done(*wave)
    return order
