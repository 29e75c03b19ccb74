"""What dsh and systemd are told, so that they reach the same daemon as this command line does."""

import os
import sys

from dsh_sidecar import paths
from dsh_sidecar.protocol.dsh import SidecarRecord


def own_command() -> list[str]:
    # -P keeps the current directory, which may be anybody's repository, off the import path.
    return [sys.executable, "-P", "-m", "dsh_sidecar"]


def own_folders() -> dict[str, str]:
    return {"XDG_CONFIG_HOME": paths.config_home(), "XDG_STATE_HOME": os.path.dirname(paths.state_dir())}


def own_record() -> SidecarRecord:
    return SidecarRecord(command=own_command(), socket=paths.socket_file(), env=own_folders())
