"""The events of baro's protocol 3 that we act on, and how a line becomes one.

Every field has a default, because a newer baro may leave one out or change its type, and the
event must still count: it may be `done`.
"""

import json
from datetime import datetime
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct, field

Amount = Annotated[float, Meta(ge=0, le=1e15)]


class _Event(Struct, tag_field="type", gc=False, kw_only=True):
    ts: Annotated[datetime, Meta(tz=True)] | None = None


class _StoryEvent(_Event):
    id: str = ""


class PlannedStory(Struct, gc=False):
    id: str = ""
    title: str = ""
    depends_on: tuple[str, ...] = ()
    # Plan fragments alone spell it this way.
    fragment_depends_on: tuple[str, ...] = field(default=(), name="dependsOn")


class Activity(_StoryEvent, tag="activity"):
    text: str = ""


class StoryLog(_StoryEvent, tag="story_log"):
    text: str = field(default="", name="line")


class AskedItem(Struct):
    text: str = ""


class ConversationResponse(_Event, tag="conversation_response"):
    """With a `request_id` it comes from intake. Without one it is chat in mid-run."""

    request_id: str = ""
    message: str = ""
    questions: tuple[AskedItem, ...] = ()


class NeedsInput(_Event, tag="conversation_needs_input"):
    session_id: str = ""
    after_request_id: str = ""


class ClarificationResolved(_Event, tag="conversation_clarification_resolved"):
    pass


class ArchitectStart(_Event, tag="architect_start"):
    pass


class ArchitectComplete(_Event, tag="architect_complete"):
    pass


class ArchitectSkipped(_Event, tag="architect_skipped"):
    pass


class PlanReady(_Event, tag="plan_ready"):
    pass


class PlanFragment(_Event, tag="plan_fragment"):
    stories: tuple[PlannedStory, ...] = ()


class PlanFailed(_Event, tag="plan_failed"):
    reason: str = ""


class Init(_Event, tag="init"):
    stories: tuple[PlannedStory, ...] = ()


class Replan(_Event, tag="replan"):
    reason: str = ""
    added: tuple[PlannedStory, ...] = ()
    removed: tuple[str, ...] = ()
    rewired: tuple[PlannedStory, ...] = ()


class Progress(_Event, tag="progress"):
    completed: Amount = 0
    total: Amount = 0


class LevelStarted(_Event, tag="level_started"):
    pass


class RecoveryStarted(_Event, tag="recovery_started"):
    story_ids: tuple[str, ...] = ()


class StoryStart(_StoryEvent, tag="story_start"):
    title: str = ""


class StoryRetry(_StoryEvent, tag="story_retry"):
    pass


class StorySuspended(_StoryEvent, tag="story_suspended"):
    pass


class StoryMerged(_StoryEvent, tag="story_merged"):
    pass


class StoryError(_StoryEvent, tag="story_error"):
    error: str = ""


class MergeFailed(_StoryEvent, tag="merge_failed"):
    error: str = ""


class Critique(_StoryEvent, tag="critique"):
    verdict: str = ""
    reasoning: str = ""


class Intervention(_StoryEvent, tag="intervention"):
    reason: str = ""


class PushStatus(_StoryEvent, tag="push_status"):
    success: bool = False
    error: str | None = None


class TokenUsage(_Event, tag="token_usage"):
    input_tokens: Amount = 0
    output_tokens: Amount = 0
    cost_usd: Amount | None = None


class FinalizeStart(_Event, tag="finalize_start"):
    pass


class FinalizeComplete(_Event, tag="finalize_complete"):
    pr_url: str | None = None


class Stats(Struct):
    stories_completed: Amount | None = None
    stories_skipped: Amount = 0
    total_commits: Amount = 0


class Check(Struct):
    command: str = ""
    status: str = ""
    tail: str = ""


class Verification(Struct):
    commands: tuple[Check, ...] = ()


class Done(_Event, tag="done"):
    success: bool = False
    stats: Stats = field(default_factory=Stats)
    abort_reason: str = ""
    abort_code: str | None = None
    verification_status: str = ""
    verification: Verification = field(default_factory=Verification)


Event = (
    Activity | StoryLog | ConversationResponse | NeedsInput | ClarificationResolved
    | ArchitectStart | ArchitectComplete | ArchitectSkipped
    | PlanReady | PlanFragment | PlanFailed | Init | Replan | Progress | LevelStarted | RecoveryStarted
    | StoryStart | StoryRetry | StorySuspended | StoryMerged | StoryError | MergeFailed
    | Critique | Intervention | PushStatus | TokenUsage | FinalizeStart | FinalizeComplete | Done
)  # fmt: skip

_decode = msgspec.json.Decoder(Event).decode
_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}

# What a run's outcome and limits rest on. The keeper goes on saving these past the output cap.
ESSENTIAL_MARKS = [f'"{tag}"'.encode() for tag, kind in _TYPES.items() if kind not in (Activity, StoryLog)]


def decode(line: bytes) -> Event | None:
    """The event on `line`, or None if the line is broken or its type is not one of ours."""
    try:
        event: Event = _decode(line)
    except (ValueError, RecursionError) as error:
        return None if str(error).endswith("`$.type`") else _salvage(line)
    return event


def _salvage(line: bytes) -> Event | None:
    """Keeps what is usable of a line with a mistyped field, bad UTF-8 or half an emoji."""
    try:
        fields = _tidied(json.loads(line.decode(errors="replace")))
        kind = _TYPES[fields["type"]]
    except (ValueError, RecursionError, KeyError, TypeError):
        return None
    event: Event = msgspec.convert({k: v for k, v in fields.items() if _fits(k, v, kind)}, kind)
    return event


def _fits(name: str, value: object, kind: type[Event]) -> bool:
    try:
        msgspec.convert({name: value}, kind)
    except ValueError:
        return False
    return True


def _tidied(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, list):
        return [_tidied(item) for item in value if item is not None]
    if isinstance(value, dict):
        return {key: _tidied(item) for key, item in value.items() if item is not None}
    return value
