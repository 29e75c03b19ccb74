"""Re-points paths that lead into the user's checkout, so that tests in a workspace test the workspace."""

import os
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from dsh_sidecar.git.command import unaimed
from dsh_sidecar.workspaces.records import Workspace

# A path starts a word, or follows a compiler's flag or the scheme of a URL that names a file.
_START = r"(?:(?<![\w./~-])|(?<=file://)|(?<=sqlite:///)|(?<=-[IL]))"
_CLIMB = r"/\.\.(?:/[^\s'\":]*)?"
_END = r"(?![\w.+@~%-])"


def repointer(moves: Mapping[str, str]) -> Callable[[str], str]:
    """A function that replaces, in any text, each folder of `moves` by its copy."""
    table = {quote(old): quote(new) for old, new in moves.items()} | dict(moves)
    folders = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    pattern = re.compile(f"{_START}({folders})({_CLIMB})?{_END}")

    def moved(found: re.Match[str]) -> str:
        return repoint(os.path.normpath(found[0])) if found[2] else table[found[1]]

    def repoint(text: str) -> str:
        return pattern.sub(moved, text) if table else text

    return repoint


def environment_in(workspace: Workspace, env: Mapping[str, str]) -> dict[str, str]:
    """The environment for whatever runs in the workspace."""
    repoint = repointer(workspace.moves)
    inside = {name: repoint(value) for name, value in unaimed(env).items() if name != "OLDPWD"}
    if inside.get("HOME") != env.get("HOME"):
        # The home folder is itself in the checkout. Logins and tools are there, and were not copied.
        inside |= {name: env[name] for name in inside if name in ("HOME", "PATH") or name.startswith("XDG_")}
    if workspace.python_path:
        inside["PYTHONPATH"] = os.pathsep.join(
            filter(None, [inside.get("PYTHONPATH"), *workspace.python_path])
        )
    return inside | {"PWD": workspace.cwd}
