"""Clocks and counters, read from the kernel."""

import os
import statistics
import subprocess
import time
from pathlib import Path

import psutil

MIB = 2**20


def cpu_ms(*pids):
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e6


def wakeups(pid):
    return sum(int(file.read_text().split()[2]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / MIB


def proportional_mib(pid):
    return psutil.Process(pid).memory_full_info().pss / MIB


def command_cpu_ms(argv, env):
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    return (usage.ru_utime + usage.ru_stime) * 1000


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
