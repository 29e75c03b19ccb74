"""The executing phase: stories run side by side, each as soon as those it depends on have merged."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from dsh_sidecar.testing.baro import work
from dsh_sidecar.testing.baro.endings import Failure, failure_of
from dsh_sidecar.testing.baro.git import GitError
from dsh_sidecar.testing.baro.host import Host
from dsh_sidecar.testing.baro.integration import Integration
from dsh_sidecar.testing.baro.processes import Worker
from dsh_sidecar.testing.baro.record import GATE_POLL_SECONDS
from dsh_sidecar.testing.baro.scenario import Story


class Execution:
    def __init__(self, host: Host, integration: Integration, stories: list[Story]) -> None:
        self._host = host
        self._integration = integration
        self._stories = stories
        # By this process, which may have resumed another's plan.
        self.merged: list[str] = []
        self.failed: dict[str, Failure] = {}

    def run(self) -> None:
        host = self._host
        self._report_progress()
        host.emit("level_started", ordinal=1, story_ids=[s.id for s in self._stories if not s.depends_on])
        try:
            self._run_stories()
            if unmerged := [story for story, failure in self.failed.items() if not failure.kind]:
                # baro pays for a story that would not merge a second time.
                host.emit("recovery_started", attempt=1, story_ids=unmerged)
                self.failed = {story: f for story, f in self.failed.items() if story not in unmerged}
                self._run_stories()
        except KeyboardInterrupt:
            # baro mistakes its own shutdown for a failure, and starts the stories again.
            for story_id in host.running_stories:
                self._report_error(story_id, "worker was killed by SIGTERM before it reported")
            host.emit("recovery_started", attempt=1, story_ids=host.running_stories)
            for story_id in host.running_stories:
                host.emit("story_start", id=story_id, title=story_id)
            raise
        host.emit("level_completed", ordinal=1, passed=self.merged, failed=list(self.failed))

    def _run_stories(self) -> None:
        passed = self._integration.passed
        waiting = [story for story in self._stories if story.id not in (*passed, *self.failed)]
        under_way: list[Iterator[float]] = []
        while True:
            for story in [story for story in waiting if set(story.depends_on) <= set(passed)]:
                waiting.remove(story)
                under_way.append(self._steps(story))
            if not under_way:
                return
            for steps in list(under_way):
                if (seconds := next(steps, None)) is None:
                    under_way.remove(steps)
                else:
                    self._host.pause(seconds)

    def _steps(self, story: Story) -> Iterator[float]:
        """Yields the pause to take before the next step, whichever story's that is."""
        host, scenario = self._host, self._host.scenario
        says = story.says or f"Working on: {story.title}"
        tree = self._integration.add_worktree(story)
        worker = Worker(host, story.id, watchful=True)
        host.running_stories.append(story.id)
        host.emit("routed", id=story.id, backend=host.invocation.story_llm, model="sonnet")
        host.emit("story_start", id=story.id, title=story.id)
        host.book_usage(story.id)
        for count in range(scenario.burst):
            self._say(story, f"{says} [{count + 1}]")
        if story is self._stories[0]:
            self._echo_environment(story)
        failure = failure_of(story, host.invocation.story_llm, scenario.ending)
        if not failure:
            work.write_files(tree, work.files_of(story, host.record))
        if story.shell:
            host.emit(
                "activity", id=story.id, kind="tool_result", text=work.run_command(tree, story.shell)[1]
            )
        self._say(story, says)
        host.reach(story.id)
        yield scenario.pace

        held_since, said = time.monotonic(), 0
        while host.is_held(story.id):
            while said < (time.monotonic() - held_since) * scenario.chatter:
                said += 1
                self._say(story, f"{says} ({said})")
            yield GATE_POLL_SECONDS

        if failure := failure or self._commit(story, tree):
            self._fail(story, failure)
        else:
            host.emit("activity", id=story.id, kind="test", ok=True, text="All tests pass")
            yield scenario.pace
            self._merge(story)
        self._integration.remove_worktree(story)
        host.running_stories.remove(story.id)
        worker.dismiss()
        yield scenario.pace

    def _commit(self, story: Story, tree: Path) -> Failure | None:
        record = self._host.record
        try:
            work.commit(tree, story)
        except GitError as error:
            return Failure(f"reviewed candidate remained dirty after commit for story {story.id}: {error}")
        record.stories_done.append(story.id)
        record.files.extend(work.files_of(story, record))
        record.save(self._host.folder)
        return None

    def _merge(self, story: Story) -> None:
        host = self._host
        host.emit("critique", id=story.id, verdict="pass", reasoning="It meets its criteria.", violated=[])
        if error := self._integration.merge(story):
            self._fail(story, Failure(error, kind=None))
            host.emit("merge_failed", id=story.id, error=error)
        else:
            self.merged.append(story.id)
            self._integration.save_plan(self._stories)
            host.emit("story_complete", id=story.id, duration_secs=1, files_created=1, files_modified=0)
            host.emit("story_merged", id=story.id, mode="worktree")
            self._report_progress()
        # Sent for each story, even by a run that pushes nothing.
        host.emit("push_status", id=story.id, success=not error, error=error)

    def _fail(self, story: Story, failure: Failure) -> None:
        self.failed[story.id] = failure
        self._report_error(story.id, failure.error)

    def _echo_environment(self, story: Story) -> None:
        for echo in self._host.scenario.echo:
            text = f"{echo.name}={os.environ.get(echo.name, '')[: echo.keep]}"
            if echo.stderr:
                print(text, file=sys.stderr)
            else:
                self._say(story, text)

    def _say(self, story: Story, text: str) -> None:
        self._host.emit("activity", id=story.id, kind="agent_msg", text=text)

    def _report_error(self, story_id: str, error: str) -> None:
        self._host.emit("story_error", id=story_id, error=error, attempt=1, max_retries=1)

    def _report_progress(self) -> None:
        completed, total = len(self.merged), len(self._stories)
        percentage = 100 * completed // total if total else 100
        self._host.emit("progress", completed=completed, total=total, percentage=percentage)
