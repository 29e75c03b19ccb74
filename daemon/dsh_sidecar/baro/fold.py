"""Folds baro's stream into a `Folded`, in place. Time is an argument.

The result does not depend on how the stream is cut into blocks of whole lines.

Two lines in three are chatter, of which only the newest is ever shown, so most lines are never
decoded. baro sorts its keys, which puts `type` last, and a line's last bytes tell its kind. A line
that ends in any other way is simply decoded.
"""

import io
import re
from collections.abc import Callable, Iterable
from typing import Any

from dsh_sidecar.baro import events as ev
from dsh_sidecar.baro.state import MAX_MILESTONES, MAX_QUESTIONS, MAX_STORIES, Asked, Folded
from dsh_sidecar.protocol.runs import Milestone, Phase, Progress, Story, StoryState
from dsh_sidecar.text import head_bytes, one_line, plain, tail_bytes

_ID, _TITLE, _LINE, _ERROR = 80, 200, 240, 400
_VERIFIER, _GIT, _FINALIZER = "_verify", "_git", "_finalizer"
_MAX_CHECKS = 100
# The chatter of these parts of baro tells what no event does.
_READ_STARTS = (
    f'{{"id":"{_VERIFIER}"'.encode(),
    f'{{"id":"{_FINALIZER}"'.encode(),
    f'{{"id":"{_GIT}","line":"[git] push'.encode(),
)
_PUSHED = r"\[git\] (?:pushed|push ok)"
_PUSH_REFUSED = r"\[finalizer\] pre-PR push: |\[git\] push -u origin \S+ failed \(best-effort\): "
_NO_PULL_REQUEST = r"gh pr create failed|skipping PR|no PR$"
# All that this module reads of baro's prose, for masking to spare.
PHRASES = [_PUSHED, _PUSH_REFUSED, _NO_PULL_REQUEST]
_REAL_AFTER_STOP = (ev.StoryMerged, ev.TokenUsage, ev.FinalizeComplete)
_UNREAD_ENDINGS = tuple(
    f'"type":"{kind}"}}\n'.encode()
    for kind in (
        *("activity", "story_log", "model_usage", "token_progress", "story_diff", "routed"),
        *("story_complete", "level_completed", "gates", "dag", "decision_document"),
    )
)


def fold(state: Folded, block: bytes, now: int) -> None:
    """Takes in `block`, whole lines that baro wrote while it was left to work."""
    lines = _lines(block)
    for event in _decoded(lines):
        # A leftover child shares baro's stdout, so the first `done` stands. Only spending counts after it.
        if (not state.done or isinstance(event, ev.TokenUsage)) and (
            text := _RULES[type(event)](state, event)
        ):
            _log(state, event, text, now)
    del state.milestones[:-MAX_MILESTONES]
    state.activity = _newest_activity(lines) or state.activity


def fold_after_stop(state: Folded, block: bytes, now: int) -> None:
    """Takes in what baro wrote while being stopped. Its work and spending are real; its errors are ours."""
    for event in _decoded(_lines(block)):
        if isinstance(event, ev.StoryLog):
            _note_publishing(state, event)
        elif isinstance(event, _REAL_AFTER_STOP) and (text := _RULES[type(event)](state, event)):
            _log(state, event, text, now)
    del state.milestones[:-MAX_MILESTONES]


def _lines(block: bytes) -> list[bytes]:
    # A flood of plain text would take minutes line by line, and the outcome waits behind it.
    if b'"type"' not in block:
        return []
    # Twice as fast as `split`, and like it cuts at \n alone: U+2028 and \r occur inside lines.
    return io.BytesIO(block).readlines()


def _decoded(lines: list[bytes]) -> Iterable[ev.Event]:
    wanted = [line for line in lines if not line.endswith(_UNREAD_ENDINGS) or line.startswith(_READ_STARTS)]
    return [event for event in map(ev.decode, wanted) if event is not None]


def _newest_activity(lines: list[bytes]) -> str | None:
    for line in reversed(lines):
        if b'"activity"' in line or b'"story_log"' in line:
            event = ev.decode(line)
            if isinstance(event, ev.Activity | ev.StoryLog) and event.text.strip():
                is_story = event.id[:1].isalnum() and event.id not in ("plan", "planner", "dialogue")
                return one_line(f"{event.id}: {event.text}" if is_story else event.text, _LINE)
    return None


def _log(state: Folded, event: ev.Event, text: str, now: int) -> None:
    seq = state.milestones[-1].seq + 1 if state.milestones else 1
    at = round(event.ts.timestamp() * 1000) if event.ts else now
    state.milestones.append(Milestone(seq, at, str(event.__struct_config__.tag), one_line(text, _LINE)))


def _enter(state: Folded, phase: Phase) -> None:
    state.phase = phase
    state.is_asking = False


def _enter_planning(state: Folded) -> None:
    # The planner goes on working beside the first stories.
    if state.phase in ("intake", "architect"):
        _enter(state, "planning")


def _story(state: Folded, raw_id: str) -> Story:
    if story := state.stories.get(raw_id):
        return story
    story_id = one_line(raw_id, _ID)
    story = Story(story_id, story_id)
    # Ids such as `_git` and `(run)` are baro's own parts.
    if story_id[:1].isalnum() and len(state.stories) < MAX_STORIES:
        return state.stories.setdefault(story_id, story)
    return story


def _plan(state: Folded, planned: Iterable[ev.PlannedStory]) -> None:
    for item in planned:
        story = _story(state, item.id)
        story.title = one_line(item.title, _TITLE) or story.title
        needs = item.depends_on or item.fragment_depends_on
        story.depends_on = [one_line(need, _ID) for need in needs[:MAX_STORIES]]


def _move(state: Folded, story_id: str, to: StoryState, error: str | None = None) -> Story:
    story = _story(state, story_id)
    story.state = to
    story.error = error and one_line(error, _ERROR)
    return story


def _note_publishing(state: Folded, event: ev.StoryLog) -> None:
    if event.id not in (_GIT, _FINALIZER):
        return
    if re.match(_PUSHED, event.text):
        state.pushed = True
    elif refused := re.match(_PUSH_REFUSED, event.text):
        # The finalizer passes on only git's first line, so an earlier and fuller account is kept.
        words = re.sub(r'^repository command ".*|\(cwd: .*', "", event.text[refused.end() :]).strip()
        if words.partition("\n")[0].strip() not in (state.push_refusal or ""):
            state.push_refusal = one_line(words, _ERROR)
    elif event.id == _FINALIZER and re.search(_NO_PULL_REQUEST, event.text):
        state.no_pr_reason = one_line(event.text.removeprefix("[finalizer] "), _ERROR)


# Each rule below changes the state and returns the line for the milestone log, if the event earns one.


def _on_chatter(state: Folded, event: ev.Activity | ev.StoryLog) -> str | None:
    if isinstance(event, ev.StoryLog):
        _note_publishing(state, event)
    # Verification has no event of its own.
    if event.id != _VERIFIER or state.phase == "finalizing":
        return None
    _enter(state, "finalizing")
    return "Verifying the merged work"


def _on_response(state: Folded, event: ev.ConversationResponse) -> None:
    if event.request_id:
        said = "\n".join([event.message, *(question.text for question in event.questions)])
        state.last_said = head_bytes(plain(said).strip(), 4000)
        state.is_asking = False


def _on_needs_input(state: Folded, event: ev.NeedsInput) -> str:
    asked = Asked(
        event.session_id[:500], event.after_request_id[:500], state.last_said or "baro needs input."
    )
    if len(state.questions) < MAX_QUESTIONS:
        state.questions.append(asked)
        state.is_asking = True
    return f"Asked: {asked.text}"


def _on_resolved(state: Folded, event: ev.ClarificationResolved) -> str:
    state.is_asking = False
    return "baro settled its own question"


def _on_architect_start(state: Folded, event: ev.ArchitectStart) -> str:
    _enter(state, "architect")
    return "The architect is studying the repository"


def _on_design_settled(state: Folded, event: ev.ArchitectComplete | ev.ArchitectSkipped) -> str:
    _enter_planning(state)
    return "Planning the stories"


def _on_fragment(state: Folded, event: ev.PlanFragment) -> None:
    _enter_planning(state)
    _plan(state, event.stories)


def _on_init(state: Folded, event: ev.Init) -> str | None:
    _enter_planning(state)
    if not event.stories:
        return None
    _plan(state, event.stories)
    _enter(state, "executing")
    return f"Planned {', '.join([story.id for story in event.stories])}"


def _on_replan(state: Folded, event: ev.Replan) -> str:
    _enter_planning(state)
    _plan(state, event.added + event.rewired)
    for story_id in event.removed:
        _story(state, story_id).state = "dropped"
    added = ", ".join([story.id for story in event.added])
    if event.removed:
        return f"Replaced {', '.join(event.removed)} with {added or 'nothing'}: {event.reason}"
    return f"Planned {added}" if added else f"Replanned: {event.reason}"


def _on_progress(state: Folded, event: ev.Progress) -> None:
    state.reported = Progress(int(event.completed), int(event.total))


def _on_story_start(state: Folded, event: ev.StoryStart) -> str:
    _enter(state, "executing")
    story = _move(state, event.id, "running")
    if story.title == story.id and event.title:
        story.title = one_line(event.title, _TITLE)
    return f"{story.id} started: {story.title}"


def _on_story_error(state: Folded, event: ev.StoryError | ev.MergeFailed) -> str:
    story = _move(state, event.id, "failed", event.error)
    return f"{story.id} {'failed' if isinstance(event, ev.StoryError) else 'did not merge'}: {story.error}"


def _on_critique(state: Folded, event: ev.Critique) -> str | None:
    return f"{event.id} was rejected in review: {event.reasoning}" if event.verdict == "fail" else None


def _on_push(state: Folded, event: ev.PushStatus) -> str | None:
    # Each story reports its merge as a push, even when nothing is pushed.
    if event.id != _GIT:
        return None
    state.pushed |= event.success
    state.push_error = None if event.success else one_line(event.error or "no reason given", _ERROR)
    return (
        "Pushed the branch" if event.success else f"The push failed: {state.push_refusal or state.push_error}"
    )


def _on_usage(state: Folded, event: ev.TokenUsage) -> None:
    usage = state.usage
    usage.input_tokens += int(event.input_tokens)
    usage.output_tokens += int(event.output_tokens)
    if event.cost_usd is not None:
        usage.cost_usd = (usage.cost_usd or 0) + event.cost_usd


def _on_finalize_start(state: Folded, event: ev.FinalizeStart) -> str:
    _enter(state, "finalizing")
    return "Publishing the work"


def _on_finalize_complete(state: Folded, event: ev.FinalizeComplete) -> str | None:
    if not event.pr_url:
        return None
    state.pr_url = one_line(event.pr_url, 500)
    return f"Opened {state.pr_url}"


def _on_done(state: Folded, event: ev.Done) -> str:
    # The event is kept for the outcome, so it is cut down to what a report can hold.
    if checks := event.verification.commands:
        failed_first = sorted(checks, key=lambda check: check.status == "passed")[:_MAX_CHECKS]
        event.verification.commands = tuple(
            ev.Check(
                one_line(check.command, _ERROR),
                one_line(check.status, _ID),
                tail_bytes(plain(check.tail), 2000) if place < 10 and check.status != "passed" else "",
            )
            for place, check in enumerate(failed_first)
        )
    event.verification_status = one_line(event.verification_status, _ID)
    event.abort_reason = head_bytes(plain(event.abort_reason), 16_000)
    event.abort_code = event.abort_code and one_line(event.abort_code, _ID)
    state.done = event
    state.is_asking = False
    # `done` has the last word on a story whose merge was never announced.
    progress = state.progress()
    if event.success or progress.completed == progress.total:
        for story in state.stories.values():
            if story.state == "running":
                story.state = "merged"
    return (
        "baro reported success"
        if event.success
        else f"baro stopped: {event.abort_reason or 'no reason given'}"
    )


_RULES: dict[type[ev.Event], Callable[[Folded, Any], str | None]] = {
    ev.Activity: _on_chatter,
    ev.StoryLog: _on_chatter,
    ev.ConversationResponse: _on_response,
    ev.NeedsInput: _on_needs_input,
    ev.ClarificationResolved: _on_resolved,
    ev.ArchitectStart: _on_architect_start,
    ev.ArchitectComplete: _on_design_settled,
    ev.ArchitectSkipped: _on_design_settled,
    ev.PlanReady: lambda state, event: _enter_planning(state),
    ev.PlanFragment: _on_fragment,
    ev.PlanFailed: lambda state, event: f"Planning failed: {event.reason}",
    ev.Init: _on_init,
    ev.Replan: _on_replan,
    ev.Progress: _on_progress,
    ev.LevelStarted: lambda state, event: _enter(state, "executing"),
    ev.RecoveryStarted: lambda state, event: f"Trying {', '.join(event.story_ids)} again",
    ev.StoryStart: _on_story_start,
    ev.StoryRetry: lambda state, event: f"{_move(state, event.id, 'running').id} is being retried",
    ev.StorySuspended: lambda state, event: f"{_move(state, event.id, 'suspended').id} is suspended",
    ev.StoryMerged: lambda state, event: f"{_move(state, event.id, 'merged').id} merged",
    ev.StoryError: _on_story_error,
    ev.MergeFailed: _on_story_error,
    ev.Critique: _on_critique,
    ev.Intervention: lambda state, event: f"baro stepped in on {event.id}: {event.reason}",
    ev.PushStatus: _on_push,
    ev.TokenUsage: _on_usage,
    ev.FinalizeStart: _on_finalize_start,
    ev.FinalizeComplete: _on_finalize_complete,
    ev.Done: _on_done,
}
