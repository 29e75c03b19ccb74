"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "skipped", "warning", "failure"]


@dataclass(frozen=True)
class Finding:
    """A `failure` stops something from working. A `warning` may be what the user wants."""

    check: str
    status: Status
    detail: str
    fix: str | None = None
