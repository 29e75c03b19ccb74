"""Wire messages and errors: the one source of `schemas/`."""
