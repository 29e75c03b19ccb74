"""Faults of the machine that a person can mend. A run waits for that, since failing would waste its work."""

import errno
import os
import sys

from dsh_sidecar.protocol.errors import SidecarError

FULL_DISK = "Waiting for room on the disk"

_GONE = (
    "The daemon's installation, {prefix}, has been removed, so it cannot start anything. "
    "Install dsh-sidecar again, and run `dsh-sidecar setup`."
)


def require_installation() -> None:
    if not _is_installed():
        raise SidecarError("INSTALLATION_GONE", _GONE.format(prefix=sys.prefix))


def obstacle_behind(error: Exception) -> str | None:
    """What to show while the run waits, or None if waiting would not help."""
    if not _is_installed():
        return _GONE.format(prefix=sys.prefix)
    # By its words, since git passes on no number.
    return (
        FULL_DISK if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)) else None
    )


def _is_installed() -> bool:
    return os.path.exists(sys.executable) and os.path.exists(__file__)
