"""A task as a graph: the order of its steps, their times and the links between their agents."""

from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

from dsh_sidecar.protocol.sage import Requirement
from dsh_sidecar.sage.evidence import StepRecord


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


def finish_times(steps: Sequence[StepRecord], durations: Sequence[float]) -> list[float]:
    """Each step starts once what it depends on is done and its agent has finished its previous step."""
    finishes: list[float] = []
    for waits_for, duration in zip(_predecessors(steps), durations, strict=True):
        finishes.append(max([finishes[earlier] for earlier in waits_for], default=0.0) + duration)
    return finishes


def critical_path(steps: Sequence[StepRecord], finishes: Sequence[float]) -> list[int]:
    """The positions of the steps that set the plan's length, last first."""
    predecessors = _predecessors(steps)
    path = [finishes.index(max(finishes))]
    while waits_for := predecessors[path[-1]]:
        path.append(max(waits_for, key=finishes.__getitem__))
    return path


def topology(steps: Sequence[StepRecord], incumbent_id: str) -> list[tuple[str, str]]:
    """Who hands results to whom. The coordinator briefs each worker that no dependency links."""
    edges = {(steps[earlier].agent_id, step.agent_id) for step in steps for earlier in step.after}
    edges = {(source, target) for source, target in edges if source != target}
    workers = {step.agent_id for step in steps}
    unlinked = workers.difference(*edges, [incumbent_id])
    return sorted(edges | {(incumbent_id, worker) for worker in unlinked})


def _predecessors(steps: Sequence[StepRecord]) -> list[list[int]]:
    previous: dict[str, list[int]] = {}
    predecessors = []
    for position, step in enumerate(steps):
        predecessors.append(step.after + previous.get(step.agent_id, []))
        previous[step.agent_id] = [position]
    return predecessors
