"""A run's work: where it started, what it changed, and what became of it."""

from typing import Literal

from dsh_sidecar.protocol.base import Message

Review = Literal["pending", "landed", "discarded", "revised"]


class Base(Message):
    """The commit that a run starts from. `branch` is where it lands, and null for a detached HEAD."""

    commit: str
    branch: str | None
    # The commit holds a snapshot of uncommitted changes, so the work lands as changes to the files.
    is_snapshot: bool = False


class ChangedFile(Message, gc=False):
    """The counts are of lines, and 0 for a binary file."""

    path: str
    added: int
    removed: int


class Diff(Message):
    """`patch` is empty when only `stat` was asked for, or when it was too large and `isCut` is set.

    `git diff FROM TO` in `repository` gives the same patch, byte for byte and at any size.
    """

    files: list[ChangedFile]
    patch: str
    is_cut: bool
    repository: str
    from_commit: str
    to_commit: str


class ReviewNote(Message):
    """What the latest landing or discard did, or, with a `code`, why the latest landing was refused."""

    text: str
    # A shell command that takes it back.
    undo: str | None = None
    into: str | None = None
    code: str | None = None
