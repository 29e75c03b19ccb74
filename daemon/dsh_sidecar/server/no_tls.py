"""Keeps OpenSSL out of the daemon, which has only a Unix socket. It would be an eighth of its memory.

uvloop and anyio import `ssl` whatever happens, but only to note its constants, classes and errors.
"""

import sys
from types import ModuleType


class _Names(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return 0 if name.isupper() else type(name, (Exception,), {})


def leave_out_tls() -> None:
    """Call it before anything imports asyncio."""
    sys.modules.setdefault("ssl", _Names("ssl"))
