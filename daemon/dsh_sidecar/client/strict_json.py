"""JSON that a person may have edited."""

import json
import math
from collections import Counter
from typing import Any


def parse_json(text: str) -> object:
    """Raises ValueError, where Python's own parser would keep the last of two keys or let NaN through."""
    try:
        return json.loads(text, object_pairs_hook=_checked_object)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _checked_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = Counter(key for key, _ in pairs)
    for key, value in pairs:
        if counts[key] > 1:
            raise ValueError(f"the key {key!r} is given twice")
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{key!r} is not a finite number")
    return dict(pairs)
