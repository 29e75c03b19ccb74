"""Whose turn it is."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def next_to_begin(waiting: Iterable[tuple[T, str]], busy_trees: list[str], max_runs: int) -> list[T]:
    """First come first served, one at a time in each work tree, and `max_runs` in all.

    `waiting` is each queued run with its work tree, oldest first. `busy_trees` has one entry a running run.
    """
    chosen: list[T] = []
    taken = set(busy_trees)
    for run, work_tree in waiting:
        if len(busy_trees) + len(chosen) >= max_runs:
            break
        if work_tree not in taken:
            taken.add(work_tree)
            chosen.append(run)
    return chosen
