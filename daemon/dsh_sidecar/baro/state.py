"""All that is known of a run from its stream. Bounded, and serialisable as a checkpoint."""

from msgspec import Struct, field

from dsh_sidecar.baro.events import Done
from dsh_sidecar.protocol.runs import Milestone, Phase, Progress, Story, Usage

MAX_STORIES = 500
MAX_MILESTONES = 200
MAX_QUESTIONS = 50


class Asked(Struct):
    """A question, with the two ids that its answer must quote."""

    session_id: str
    request_id: str
    text: str


class Folded(Struct):
    phase: Phase = "intake"
    activity: str = ""
    stories: dict[str, Story] = field(default_factory=dict)
    reported: Progress = field(default_factory=Progress)
    milestones: list[Milestone] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    # A question's text comes one event before the question itself.
    last_said: str = ""
    questions: list[Asked] = field(default_factory=list)
    is_asking: bool = False
    pushed: bool = False
    # baro's account of a failed push, which may wrongly blame a rebase, and git's own.
    push_error: str | None = None
    push_refusal: str | None = None
    no_pr_reason: str | None = None
    pr_url: str | None = None
    done: Done | None = None

    def progress(self) -> Progress:
        states = [story.state for story in self.stories.values()]
        completed = max(states.count("merged"), self.reported.completed)
        if self.done and self.done.stats.stories_completed is not None:
            completed = int(self.done.stats.stories_completed)
        return Progress(completed, max(len(states) - states.count("dropped"), self.reported.total, completed))
