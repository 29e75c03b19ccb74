"""The words for a run's parts, shared by the table, `show` and the live display."""

from __future__ import annotations

import time

from dsh_sidecar.text import duration

TYPE_CHECKING = False  # `status` loads this, and `typing` is slow to import.
if TYPE_CHECKING:
    from typing import Any

STORY_MARKS = {
    "pending": "·",
    "running": "▸",
    "suspended": "‖",
    "merged": "✓",
    "failed": "✗",
    "stopped": "■",
    "dropped": "-",
}


def standing(run: dict[str, Any]) -> str:
    """One word: how it ended, its phase, or what it waits for."""
    if run["outcome"]:
        return str(run["outcome"]["classification"])
    return str(run["phase"] if run["state"] == "running" else run["state"])


def story_count(run: dict[str, Any]) -> str:
    return "{completed}/{total}".format_map(run["progress"]) if run["progress"]["total"] else "-"


def elapsed(run: dict[str, Any]) -> str:
    if not run["startedAt"]:
        return "-"
    taken = duration((run["finishedAt"] or time.time() * 1000) - run["startedAt"])
    return f"{taken} of ~{duration(run['expectedMs'])}" if run["expectedMs"] and not run["outcome"] else taken


def dollars(amount: float | None) -> str:
    return "-" if amount is None else f"${amount:,.2f}"


def story_detail(story: dict[str, Any], stories: list[dict[str, Any]]) -> str:
    """Why it failed, or what it waits on."""
    if story["error"]:
        return str(story["error"])
    settled = {other["id"] for other in stories if other["state"] in ("merged", "dropped")}
    waits = (
        [need for need in story["dependsOn"] if need not in settled] if story["state"] == "pending" else []
    )
    return f"waits on {', '.join(waits)}" if waits else ""


def milestone_line(milestone: dict[str, Any]) -> str:
    return f"{time.strftime('%H:%M:%S', time.localtime(max(0, milestone['at']) / 1000))}  {milestone['text']}"


def notices(run: dict[str, Any]) -> list[str]:
    """What needs a person's attention in a live run."""
    lines = [] if run["outcome"] else [f"Warning: {warning['text']}" for warning in run["warnings"]]
    if question := run["question"]:
        until = time.strftime("%H:%M:%S", time.localtime(question["expiresAt"] / 1000))
        lines.append(
            f"baro asks: {question['text']}\n"
            f'Answer by {until}, or baro decides: dsh-sidecar answer {run["runId"]} "..."'
        )
    return lines
