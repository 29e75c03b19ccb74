"""Changes to files that other programs read, made so that they never see half of one."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsh_sidecar.protocol.errors import SidecarError


@contextmanager
def explaining_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise SidecarError(
            "FILE_UNAVAILABLE",
            f"Cannot change {error.filename}: {error.strerror}. Mend that and repeat the command.",
        ) from None


def replace_text(path: Path, text: str) -> None:
    # People keep such files in a dotfiles repository, behind a link.
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.draft")
    draft.write_text(text, encoding="utf-8")
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


def remove_folder(path: Path) -> None:
    """Of a link to a folder, only the link goes: pnpm links packages to their checkouts."""
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
