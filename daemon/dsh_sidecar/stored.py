"""The shape of a record on disk, which later releases must still read."""

import msgspec


class Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    """Unknown fields are skipped. A field may be added, with a default, but never renamed or retyped."""
