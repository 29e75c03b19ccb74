"""Recordings and third-party data, which live beside the checkout and are not part of it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2].parent / "shared"


def shared(relative):
    """The path of a file or folder there. Skips the test if it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent: it holds data that is not ours to ship")
    return path
