"""Clocks and counters, read from the kernel."""

import os
import statistics
import subprocess
import time
from functools import partial
from pathlib import Path

import psutil

MIB = 2**20


def cpu_ms(*pids):
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e6


def _wakeups(pids):
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return {file: int(file.read_text().split()[2]) for file in files}


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / MIB


def proportional_mib(pid):
    return psutil.Process(pid).memory_full_info().pss / MIB


def command_cpu_ms(argv, env, daemon, repeats=10):
    """With the daemon's share and its children's, which the kernel gives only in hundredths of a second."""

    def so_far():
        times = [psutil.Process(pid).cpu_times() for pid in (os.getpid(), daemon)]
        return cpu_ms(daemon) + sum(each.children_user + each.children_system for each in times) * 1000

    before = so_far()
    for _ in range(repeats):
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL)
    return (so_far() - before) / repeats


def wakeups_a_minute(*groups, seconds=30):
    """For each group of processes. A thread that has ended woke at least once."""
    time.sleep(15)  # Let the last job's aftermath pass, in which idle worker threads end.
    before = list(map(_wakeups, groups))
    time.sleep(seconds)
    return [
        sum(now[thread] - then.get(thread, 0) if thread in now else 1 for thread in then | now)
        * 60
        // seconds
        for then, now in zip(before, map(_wakeups, groups), strict=True)
    ]


def wall_ms(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def interleaved(measures, rounds):
    """The median of each measure. They take turns, so that a busy moment hits them all alike."""
    samples = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def timed(action, rounds, prepare=lambda: ()):
    """The median. What `prepare` returns is passed to `action`."""
    return statistics.median(wall_ms(partial(action, *prepare())) for _ in range(rounds))


def slowest_wait_ms(client, is_over):
    waits = []
    while not waits or not is_over():
        waits.append(wall_ms(partial(client.call, "hello")))
        time.sleep(0.002)
    return max(waits)


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


def print_table(title, header, rows):
    def cell(value):
        if isinstance(value, bool):
            return "met" if value else "**missed**"
        if isinstance(value, int | float):
            decimals = 0 if value >= 100 or isinstance(value, int) else 1 if value >= 10 else 2
            return f"{value:,.{decimals}f}"
        return value or ""

    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


def print_targets(title, *results):
    """Each result yields a measure, its value and its upper limit, if it has one."""
    rows = [
        [measure, value, *([None, None] if limit is None else [f"≤ {limit:,}", value <= limit])]
        for result in results
        for measure, value, limit in result
    ]
    print_table(title, ["Measure", "Result", "Target", ""], rows)
