"""Tests the service under a real systemd, in a Debian guest: `python -m tests.faults.systemd_guest`.

It needs root, an x86-64 host, and Debian's debootstrap, e2fsprogs and qemu-system-x86. The guest has
one emulated CPU and no network. Each boot runs the next part of `inside.py`, which prints a line for
each promise that held.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.faults.systemd_guest import image
from tests.faults.systemd_guest.inside import BOOT_ENDED, BOOTS, CUT_POWER, FAILED, PREFIX

BOOT_LIMIT_SECONDS = 3600


def boot(base, disk, number, console_log):
    """Runs the guest until it powers off or asks for a power cut, and says whether its checks passed."""
    options = f"root=/dev/vda rw console=ttyS0 quiet panic=-1 tsc=reliable systemd.show_status=0 check_boot={number}"
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "1", "-m", "1024"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", next(base.glob("boot/vmlinuz-*")), "-initrd", next(base.glob("boot/initrd.img-*"))),
        *("-drive", f"file={disk},format=raw,if=virtio", "-append", options),
    ]
    said = []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8", errors="replace"
    ) as guest:
        limit = threading.Timer(BOOT_LIMIT_SECONDS, guest.kill)
        limit.start()
        try:
            for line in guest.stdout:
                print(line, end="", file=console_log, flush=True)
                if message := line.partition(PREFIX)[2].strip():
                    print(f"boot {number + 1}: {message}", flush=True)
                    said.append(message)
                if message == CUT_POWER:
                    break
        finally:
            limit.cancel()
            guest.kill()
    return BOOT_ENDED in said and FAILED not in said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cache",
        type=Path,
        default=image.CHECKOUT / ".cache" / "systemd-guest",
        help="where the Debian tree is kept between runs, and the console's log is written",
    )
    cache = parser.parse_args().cache.absolute()
    base = image.debian_tree(cache)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(dir=cache) as scratch, open(cache / "console.log", "w") as console_log:
        disk = image.build_disk(base, Path(scratch))
        if not all(boot(base, disk, number, console_log) for number in range(len(BOOTS))):
            sys.exit(f"A check failed. The guest's console is in {console_log.name}")
    print(f"Every check passed, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
