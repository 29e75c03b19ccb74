"""The two shapes that every wire message takes."""

from typing import Annotated

import msgspec

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class Message(msgspec.Struct, rename="camel"):
    """What the daemon sends. Unknown fields are skipped, so a reader may be the older side."""


class Params(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """What a client sends. A misspelt key is an error, never a silent default."""
