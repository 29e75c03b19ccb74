"""The verdict, as baro tells it twice: in its audit log, and in a `done` that it can lose."""

import json
import re
import sys
import time
from dataclasses import dataclass

from dsh_sidecar.testing.baro.endings import Verdict
from dsh_sidecar.testing.baro.git import ask_git
from dsh_sidecar.testing.baro.host import timestamp
from dsh_sidecar.testing.baro.integration import Integration
from dsh_sidecar.testing.baro.scenario import Story

_DIFF_LINES = 180
# All that gets out of an orchestrator that exits straight after writing.
_PIPE_BYTES = 65536


@dataclass
class Changes:
    commits: int
    files: list[dict[str, object]]
    created: int
    diff: str


def measure(integration: Integration) -> Changes:
    """From the start to whatever is checked out now, whoever made the commits."""
    tree, span = integration.tree, f"{integration.base}..HEAD"
    output = ask_git(tree, "diff", "--numstat", "--summary", "--patch", span) or ""
    summary, _, patch = output.partition("\n\n")
    counts = re.findall(r"^(\d*)-?\t(\d*)-?\t(.*)", summary, re.MULTILINE)
    return Changes(
        commits=int(ask_git(tree, "rev-list", "--count", span) or 0),
        files=[
            {"path": path, "added": int(more or 0), "removed": int(less or 0)} for more, less, path in counts
        ],
        created=summary.count("\n create "),
        diff="\n".join(patch.split("\n")[:_DIFF_LINES]),
    )


class Report:
    def __init__(self, integration: Integration) -> None:
        self._integration = integration
        self._started = time.time()
        # Runs that start in one second, in folders of one name, share this file.
        self._audit_log = integration.state / f"{integration.checkout.name}-{int(self._started)}.jsonl"
        integration.state.mkdir(parents=True, exist_ok=True)
        with self._audit_log.with_suffix(".stderr.txt").open("a") as file:
            print(
                f"[cli] starting orchestrator: prd={integration.plan_file} cwd={integration.checkout} parallel=0",
                file=file,
            )
        self._audit("run_started", runId=integration.run_id)

    def audit_agent_error(self, story: Story) -> None:
        words = story.limit or story.agent_error
        if words and self._integration.host.invocation.story_llm == "codex":
            self._audit(
                "codex_turn_event", agentId=story.id, phase="failed", raw={"error": {"message": words}}
            )
        elif words:
            self._audit("claude_result", agentId=story.id, isError=True, resultText=words)

    def audit_verdict(self, verdict: Verdict) -> None:
        commands = [
            _known(command=c.command, status=c.status, durationMs=c.duration_ms, tail=c.tail)
            for c in verdict.checks
        ]
        verification = _known(
            verificationId="verification:1", status=verdict.verification, commands=commands, durationMs=1
        )
        self._audit(
            "run_completed",
            runId=self._integration.run_id,
            success=verdict.reason is None,
            completedStories=verdict.merged,
            failedStories=verdict.failed,
            totalDurationSecs=self._seconds(),
            abortReason=verdict.reason,
            **_known(
                verificationStatus=verdict.verification, verification=verdict.verification and verification
            ),
        )

    def emit_done(self, verdict: Verdict, changes: Changes) -> None:
        host = self._integration.host
        line = json.dumps({"type": "story_diff", "id": "(run)", "files": changes.files, "diff": changes.diff})
        if host.scenario.ending == "done_lost" or (host.generation == "0.91" and len(line) > _PIPE_BYTES):
            host.log("_orchestrator", f"[non-json line, {_PIPE_BYTES} bytes] {line[:2000]}")
            sys.exit("Error: Orchestrator terminated: orchestrator exited with code 1")
        host.emit("story_diff", id="(run)", files=changes.files, diff=changes.diff)
        stats = {
            "stories_completed": len(verdict.merged),
            "stories_skipped": len(verdict.failed) + len(verdict.unstarted),
            "total_commits": changes.commits,
            "files_created": changes.created,
            "files_modified": len(changes.files) - changes.created,
        }
        commands = [_known(**vars(check)) for check in verdict.checks]
        verification = _known(
            verification_id="verification:1", status=verdict.verification, duration_ms=1, commands=commands
        )
        fields = _known(
            abort_reason=verdict.reason,
            abort_code=verdict.code,
            verification_status=verdict.verification,
            verification=verdict.verification and verification,
        )
        host.emit(
            "done", success=verdict.reason is None, total_time_secs=self._seconds(), stats=stats, **fields
        )

    def _seconds(self) -> int:
        return int(time.time() - self._started)

    def _audit(self, item_type: str, **data: object) -> None:
        item = {"type": item_type, "data": data}
        entry = {"ts": timestamp(), "source": "CollectiveBoard", "item": item}
        with self._audit_log.open("a") as file:
            file.write(json.dumps(entry, separators=(",", ":")) + "\n")


def _known(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
