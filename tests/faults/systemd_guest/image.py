"""The guest's disk: Debian, one ordinary user, and this checkout installed from its wheel."""

import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from tests.faults.systemd_guest.inside import ENVIRONMENT, HOME, PACKAGES, SCRIPT, USER

CHECKOUT = Path(__file__).parents[3]

_PACKAGES = (
    "systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,polkitd,python3,git,linux-image-cloud-amd64"
)
_CHECKS_UNIT = f"""\
[Unit]
After=systemd-logind.service systemd-user-sessions.service
[Service]
ExecStart=/usr/bin/python3 -u {SCRIPT}
StandardOutput=file:/dev/ttyS0
"""


def _run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def debian_tree(cache):
    base = cache / f"base-{zlib.crc32(_PACKAGES.encode()):08x}"
    if not base.exists():
        draft = cache / "base.draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _run("debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", draft)
        draft.rename(base)
    return base


def build_disk(base, scratch):
    root = scratch / "root"
    _run("cp", "-a", base, root)
    _run("chroot", root, "useradd", "--create-home", "--home-dir", HOME, "--groups", "adm", USER)
    _install_checkout(root)
    shutil.copy(Path(__file__).with_name("inside.py"), f"{root}{SCRIPT}")
    (root / "etc/systemd/system/checks.service").write_text(_CHECKS_UNIT)
    _run("systemctl", "--quiet", f"--root={root}", "add-wants", "multi-user.target", "checks.service")
    # A login prompt would take the console from the checks.
    _run("systemctl", "--quiet", f"--root={root}", "mask", "serial-getty@ttyS0.service")
    disk = scratch / "disk.img"
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "2G")
    return disk


def _install_checkout(root):
    _run("chroot", root, "python3", "-m", "venv", "--without-pip", ENVIRONMENT)
    _run(
        *(sys.executable, "-m", "uv", "pip", "install", "--quiet", "--link-mode=copy"),
        *(
            "--python-version=3.11",
            "--target",
            f"{root}{PACKAGES}",
            "--refresh-package=dsh-sidecar",
            CHECKOUT,
        ),
    )
    # Compiling on the host spares the emulated CPU minutes.
    _run("chroot", root, "python3", "-m", "compileall", "-q", PACKAGES)
