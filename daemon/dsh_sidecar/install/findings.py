"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A `failure` stops something from working. A `warning` may be what the user wants."""

    check: str
    status: Literal["ok", "skipped", "warning", "failure"]
    detail: str
    fix: str | None = None
