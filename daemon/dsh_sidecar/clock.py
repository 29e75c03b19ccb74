"""The wall clock, in the unit of the wire and the store."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
