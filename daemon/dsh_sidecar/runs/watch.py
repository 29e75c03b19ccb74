"""One baro at work: what its stream shows, its questions, and its silences."""

import math

import anyio
from msgspec.structs import replace

from dsh_sidecar.baro import command
from dsh_sidecar.keeper import contract
from dsh_sidecar.keeper.meter import attempt_cost
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import CostSource, Question, RunWarning, Usage
from dsh_sidecar.runs.jobs import Job
from dsh_sidecar.runs.lifecycle import Spent
from dsh_sidecar.runs.questions import Questions
from dsh_sidecar.runs.records import RunLane, Snapshot
from dsh_sidecar.runs.stream import StreamReader
from dsh_sidecar.settings.files import Config
from dsh_sidecar.settings.layers import Settings
from dsh_sidecar.text import counted, duration


class BaroWatch:
    def __init__(self, job: Job, lane: RunLane, settings: Settings, config: Config) -> None:
        self.job = job
        self.stream = StreamReader(job.folder)
        self.state = self.stream.state
        self._lane = lane
        self._max_cost_usd = settings.max_cost_usd
        self._config = config
        self._questions = Questions(self.state, job, settings.question_timeout_ms)
        self._heard_at = anyio.current_time()
        self._done_at = math.inf
        self._is_stalled = False

    def question(self) -> Question | None:
        return None if self.stream.status.stop_cause else self._questions.pending()

    def answer(self, text: str, shown_text: str) -> None:
        self._questions.settle(text, shown_text)
        self._heard_at = anyio.current_time()

    def send(self, story_id: str, text: str) -> None:
        if not self.job.send(contract.INPUT, command.story_message_line(story_id, text)):
            raise SidecarError("RUN_UNREACHABLE", "The run is not taking input. Try again.")

    def spent(self) -> Spent:
        used = self.state.usage
        cost = attempt_cost(used.cost_usd, used.input_tokens, used.output_tokens, self._lane.prices)
        source: CostSource = "unknown" if cost is None else "priced" if used.cost_usd is None else "reported"
        return Spent(replace(used, cost_usd=cost), source)

    def snapshot(self) -> Snapshot:
        """A copy, which later events do not change."""
        state, usage = self.state, self.spent().usage
        return Snapshot(
            phase=state.phase,
            activity=state.activity,
            progress=state.progress(),
            stories=[replace(story) for story in state.stories.values()],
            milestones=state.milestones.copy(),
            usage=usage,
            warnings=self._warnings(usage),
            questions=self._questions.history(),
            started_at=self.stream.status.started_at,
        )

    async def wait_for_change(self) -> bool:
        """False once the keeper is gone and all that it saved is folded."""
        seen = self._marks()
        while True:
            is_alive = self.job.is_alive()
            await self.stream.catch_up()
            if not is_alive:
                self._is_stalled = False
                return False
            if self._marks()[:2] != seen[:2]:
                self._heard_at = anyio.current_time()
            deadline = math.inf if self.stream.status.stop_cause else self._do_what_is_due()
            if self._marks() != seen:
                return True
            with anyio.CancelScope(deadline=deadline):
                await self.job.wait_for_news()

    def _marks(self) -> tuple[object, ...]:
        return self.stream.offset, self.stream.status, self._is_stalled, self._questions.pending()

    def _do_what_is_due(self) -> float:
        """Returns when to look again. The keeper enforces the time and the cost, so that they hold with no daemon."""
        now = anyio.current_time()
        self._questions.attend()
        # The keeper of a run of format 1 has no meter.
        if self._max_cost_usd and (self.spent().usage.cost_usd or 0) >= self._max_cost_usd:
            self.job.stop("cost")
        if self.state.done:
            self._is_stalled = False
            self._done_at = min(self._done_at, now)
            if now < (due := self._done_at + self._config.exit_timeout_ms / 1000):
                return due
            self.job.stop("lingering")
            return math.inf
        patience = self._config.stall_warning_ms / 1000
        is_overdue = now >= self._heard_at + patience
        self._is_stalled = is_overdue and not self._questions.pending()
        # While a question waits, its answer comes through another task, which cannot move this deadline.
        return min((now if is_overdue else self._heard_at) + patience, self._questions.deadline)

    def _warnings(self, usage: Usage) -> list[RunWarning]:
        warnings = []
        if self._is_stalled:
            silence = duration(self._config.stall_warning_ms)
            warnings.append(
                RunWarning("stalled", f"baro has been silent for over {silence}. It may be stuck.")
            )
        if lines := self.stream.status.dropped_lines:
            text = f"{counted(lines, 'line')} of output passed a size limit and went unsaved."
            warnings.append(RunWarning("output_dropped", text))
        if self._max_cost_usd and usage.cost_usd is None and (usage.input_tokens or usage.output_tokens):
            text = (
                f"{self._lane.name} reports no cost and has no `tokenPrices`, so `maxCostUsd` cannot stop it."
            )
            warnings.append(RunWarning("cost_unknown", text))
        return warnings
