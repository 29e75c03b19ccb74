"""What a program's name in the settings means. Runs, `notify` and `doctor` all read it this way."""

import os
import shutil

from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import one_line

INSTALL_BARO = "Install baro (`npm install -g baro-ai`), or set `command` to its full path."


def find_program(name: str, search_path: str, *, advice: str = INSTALL_BARO) -> str:
    """The full path of a name on `search_path`, or of a path that starts with / or ~."""
    shown, path = one_line(name, 300), os.path.expanduser(name)
    if "/" in path and not os.path.isabs(path):
        raise SidecarError(
            "COMMAND_NOT_FOUND", f"The command {shown!r} is relative. Give a name on PATH or a full path."
        )
    # A relative entry would be looked up in the daemon's directory, not the submitter's.
    directories = os.pathsep.join(filter(os.path.isabs, search_path.split(os.pathsep)))
    if found := "\0" not in path and shutil.which(path, path=directories):
        return found
    cause = "is not an executable file" if os.path.exists(path) else "was not found"
    place = "" if "/" in path else " on PATH"
    raise SidecarError("COMMAND_NOT_FOUND", f"The command {shown!r} {cause}{place}. {advice}")
