"""One run, from the queue to its outcome."""

import math
from collections.abc import Callable

import anyio
import msgspec

from dsh_sidecar.baro import command
from dsh_sidecar.baro.outcome import StopCause
from dsh_sidecar.baro.report import Ending, Work, conclude
from dsh_sidecar.clock import now_ms
from dsh_sidecar.keeper import contract
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.protocol.runs import Run, RunState, RunWarning
from dsh_sidecar.runs import traces
from dsh_sidecar.runs.folder import NOTES, Notes, RunFolder
from dsh_sidecar.runs.git import Branches, Repository
from dsh_sidecar.runs.keeper_link import KeeperLink, kill_strays
from dsh_sidecar.runs.questions import Questions
from dsh_sidecar.runs.request import Request
from dsh_sidecar.runs.stream import StreamReader
from dsh_sidecar.settings.files import Config
from dsh_sidecar.text import counted, duration

_STDERR_TAIL_BYTES = 8 * 1024
_MENTIONS_BYTES = 64 * 1024
_DIRTY_CHECK_TIMEOUT = 2


class LiveRun:
    def __init__(self, request: Request, folder: RunFolder, link: KeeperLink, config: Config) -> None:
        self.request = request
        self.run_id = request.run_id
        self.folder = folder
        self.link = link
        self.expected_ms: int | None = None
        self._config = config
        self._repository = Repository(request.work_tree, request.tool_environment())
        self._notes = folder.load(NOTES, Notes) or Notes()
        self._stream = StreamReader(folder)
        self._state = self._stream.state
        self._questions = Questions(
            self._state, self._notes, folder, link, request.start.question_timeout_ms or 0
        )
        # Whether it has left the queue, under this daemon or an earlier one.
        self.has_begun = self._notes.before is not None or self._stream.status.started_at is not None
        self._heard_at = anyio.current_time()
        self._is_stalled = False
        self._stop_sent = False

    async def begin(self) -> None:
        """Notes how the repository stands, then lets baro start. A repeat changes nothing."""
        if self._notes.before is None and self._stream.status.started_at is None:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._count_changed_files)
                self._notes.before = await self._repository.branches()
            self.folder.keep(NOTES, self._notes)
        self.link.send(contract.GO)

    async def _count_changed_files(self) -> None:
        with anyio.move_on_after(_DIRTY_CHECK_TIMEOUT):
            self._notes.changed_files = await self._repository.changed_files()

    def stop(self, cause: StopCause) -> None:
        self._stop_sent = self.link.send(contract.STOP, cause.encode())

    def answer(self, text: str) -> None:
        if not self._questions.pending():
            raise SidecarError(
                "NO_QUESTION", f"Run {self.run_id} is not waiting for an answer. Nothing was sent."
            )
        self._questions.settle(text)
        self._heard_at = anyio.current_time()

    def send(self, story_id: str, text: str) -> None:
        # baro drops a message for any other story without a word.
        running = [story.id for story in self._state.stories.values() if story.state == "running"]
        if story_id not in running:
            others = f"Running now: {', '.join(running)}." if running else "No story is running now."
            raise SidecarError("STORY_NOT_RUNNING", f"Story {story_id!r} is not running. {others}")
        if not self.link.send(contract.INPUT, command.story_message_line(story_id, text)):
            raise SidecarError("RUN_UNREACHABLE", f"Run {self.run_id} is not taking input. Try again.")

    async def follow(self, on_change: Callable[[], None], on_question: Callable[[], None]) -> None:
        """Returns when the keeper is gone and all that it saved is folded."""
        while True:
            is_alive = self.link.is_alive()
            before = (self._stream.offset, self._stream.status, self._is_stalled, self._questions.pending())
            await self._stream.catch_up()
            if not is_alive:
                return
            if (self._stream.offset, self._stream.status) != before[:2]:
                self._heard_at = anyio.current_time()
            if self._stream.status.stop_cause is None and self._questions.attend():
                on_question()
            deadline = min(self._enforce_limits(), self._questions.deadline)
            if (
                self._stream.offset,
                self._stream.status,
                self._is_stalled,
                self._questions.pending(),
            ) != before:
                on_change()
            with anyio.CancelScope(deadline=deadline if self._stream.status.stop_cause is None else math.inf):
                await self.link.wait_for_news()

    def _enforce_limits(self) -> float:
        """Returns when to look again. The keeper enforces `timeoutMs`, so that it holds with no daemon."""
        if self._stop_sent or self._stream.status.started_at is None:
            return math.inf
        limit = self.request.start.max_cost_usd
        if limit and not self._state.done and (self._state.usage.cost_usd or 0) >= limit:
            self.stop("cost")
        patience_ms = self._config.exit_timeout_ms if self._state.done else self._config.stall_warning_ms
        due = self._heard_at + patience_ms / 1000
        is_overdue = anyio.current_time() >= due
        if is_overdue and self._state.done:
            self.stop("lingering")
        self._is_stalled = is_overdue and not self._state.done and not self._questions.pending()
        # While a question waits, its answer comes through another task, which cannot move this deadline.
        return anyio.current_time() + patience_ms / 1000 if is_overdue else due

    async def conclude(self) -> Run:
        """The final view, once `follow` has returned."""
        status, start = self._stream.status, self.request.start
        if status.ended_at is None:
            await kill_strays(self.run_id)
        finished_at = status.ended_at or now_ms()
        stderr = self.folder.read(contract.STDERR, -_STDERR_TAIL_BYTES, _STDERR_TAIL_BYTES).decode(
            errors="replace"
        )
        work = Work()
        if status.started_at is not None or self._stream.offset:
            traces.remove_stale_lock(start.cwd)
            work = await self._repository.work_since(
                self._notes.before or Branches(),
                run_id=self.run_id,
                mentions=stderr
                + self.folder.read(contract.STREAM, 0, _MENTIONS_BYTES).decode(errors="replace"),
                has_merged=self._state.progress().completed > 0,
            )
        self._is_stalled = False
        run = self.view()
        ending = Ending(
            stopped=status.stop_cause or (None if status.ended_at else "interrupted"),
            exit_code=status.exit_code,
            active_ms=status.active_ms,
            stderr=stderr,
            work=work,
            questions=self._questions.history(),
            warnings=run.warnings,
        )
        run.state, run.question, run.finished_at = "finished", None, finished_at
        run.outcome = conclude(self._state, ending)
        run.baro_log_path = self._find_audit_log(finished_at)
        for story in run.stories:
            if story.state in ("running", "suspended"):
                story.state = "stopped"
        return run

    def view(self) -> Run:
        """A copy, which later events do not change."""
        state, start, status = self._state, self.request.start, self._stream.status
        question = None if status.stop_cause else self._questions.pending()
        run_state: RunState = "waiting" if question else "running" if self.has_begun else "queued"
        return Run(
            run_id=self.run_id,
            label=start.label or "",
            cwd=start.cwd,
            state=run_state,
            phase=state.phase,
            activity=state.activity,
            progress=state.progress(),
            stories=[msgspec.structs.replace(story) for story in state.stories.values()],
            milestones=state.milestones.copy(),
            usage=msgspec.structs.replace(state.usage),
            question=question,
            warnings=self._warnings(),
            origin=start.origin,
            created_at=self.request.created_at,
            started_at=status.started_at,
            finished_at=None,
            expected_ms=self.expected_ms,
            env_names=self.request.env_names,
            stream_path=self.folder.file(contract.STREAM),
            baro_log_path=None,
            outcome=None,
        )

    def _find_audit_log(self, until: int) -> str | None:
        home, started_at = self.request.home, self._stream.status.started_at
        return (
            traces.find_audit_log(home, self.request.start.cwd, started_at, until)
            if home and started_at
            else None
        )

    def _warnings(self) -> list[RunWarning]:
        warnings = []
        if files := self._notes.changed_files:
            text = f"The work tree had {counted(files, 'uncommitted change')} at the start, which can block a merge."
            warnings.append(RunWarning("dirty_tree", text))
        if self._is_stalled:
            silence = duration(self._config.stall_warning_ms)
            warnings.append(
                RunWarning("stalled", f"baro has been silent for over {silence}. It may be stuck.")
            )
        if lines := self._stream.status.dropped_lines:
            text = f"{counted(lines, 'line')} of output passed a size limit and went unsaved."
            warnings.append(RunWarning("output_dropped", text))
        return warnings
