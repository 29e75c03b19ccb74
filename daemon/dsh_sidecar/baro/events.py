"""The events of baro's protocol 3 that we act on, and how a line becomes one.

Every field has a default, because a newer baro may leave one out or change its type, and the
event must still count: it may be `done`.
"""

import contextlib
import functools
import re
from datetime import datetime
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Meta, Raw, Struct, field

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
    # Null when baro does not say what it ran.
    commands: tuple[Check, ...] | None = None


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


class _Typed(Struct):
    type: str


# In older releases of msgspec, its errors are not ValueErrors.
DECODE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)
# Decoded, a long list of tiny items takes fifty times its size. No real event has this many.
_MAX_ITEMS = 100_000
_MAX_SALVAGED = 500
# baro cuts text by UTF-16 units, and so can leave half of a surrogate pair.
_HALF_CHARACTER = rb"\\u(?i:d[89ab]\w\w(?!\\ud[c-f])|d[c-f]\w\w(?<!\\ud[89ab]\w\w.{6}))"
_decode = msgspec.json.Decoder(Event).decode
_TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}

# What a run's outcome and limits rest on. The keeper goes on saving these past the output cap.
ESSENTIAL_MARKS = [f'"{tag}"'.encode() for tag, kind in _TYPES.items() if kind not in (Activity, StoryLog)]


def decode(line: bytes) -> Event | None:
    """The event on `line`, or None if the line is broken or its type is not one of ours."""
    with contextlib.suppress(*DECODE_ERRORS):
        try:
            if len(line) < _MAX_ITEMS:
                event: Event = _decode(line)
                return event
        except DECODE_ERRORS as error:
            if str(error).endswith("`$.type`"):
                return None
        line = re.sub(_HALF_CHARACTER, rb"\\ufffd", line)
        if not line.isascii():
            line = line.decode(errors="replace").encode()
        kind = _TYPES.get(msgspec.json.decode(line, type=_Typed).type)
        return _salvage(line, kind) if kind else None
    return None


def _salvage(data: bytes, kind: Any) -> Any:
    """Keeps what is usable of a value with a mistyped or enormous part. Raises if nothing is."""
    if isinstance(kind, type) and issubclass(kind, Struct):
        parts = msgspec.json.decode(data, type=_undecoded(kind))
        fields = {}
        for known in msgspec.structs.fields(kind):
            with contextlib.suppress(*DECODE_ERRORS):
                fields[known.name] = _salvage(bytes(getattr(parts, known.name)), known.type)
        return kind(**fields)
    if not data.startswith(b"["):
        return msgspec.json.decode(data, type=kind)
    sequence = next((option for option in (kind, *get_args(kind)) if get_origin(option) is tuple), None)
    if sequence is None or data.count(b",") > _MAX_ITEMS:
        raise ValueError("not a list that we can hold")
    with contextlib.suppress(*DECODE_ERRORS):
        return msgspec.json.decode(data, type=kind)
    items = []
    for item in msgspec.json.decode(data, type=list[Raw])[:_MAX_SALVAGED]:
        with contextlib.suppress(*DECODE_ERRORS):
            items.append(_salvage(bytes(item), get_args(sequence)[0]))
    return tuple(items)


@functools.cache
def _undecoded(kind: type[Struct]) -> type[Struct]:
    """`kind` with its fields left as JSON. Like any struct, it skips other fields at no cost in memory."""
    names = {known.name: known.encode_name for known in msgspec.structs.fields(kind)}
    return msgspec.defstruct(kind.__name__, [(name, Raw, Raw()) for name in names], rename=names)
