"""The two shapes that every wire message takes."""

import msgspec


class Message(msgspec.Struct, rename="camel"):
    """What the daemon sends or stores. Unknown fields are skipped, so a reader may be the older side."""


class Params(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """What a client sends. A misspelt key is an error, never a silent default."""
