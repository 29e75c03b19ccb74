"""baro's own log of a run, for two things that its stream can lack.

baro loses its `done` behind a large diff. And when it does not know an agent's error, as with most
usage limits, the stream says only that the agent failed.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping

import msgspec
from msgspec import Struct, field

from dsh_sidecar.baro import events, limits, verdict
from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.masking_rules import COMMAND
from dsh_sidecar.baro.state import Folded
from dsh_sidecar.text import one_line

# What we want is near the end of a log, which can be very long.
_TAIL_BYTES = 16 * 1024 * 1024
_RESULT = "run_completed"
_TURN_ENDS = ("claude_result", "codex_turn_event")
_WANTED = re.compile("|".join(f'"{kind}"' for kind in (_RESULT, *_TURN_ENDS)).encode())
_RUN_ID = re.compile(rb'"runId": ?"([^"]*)"')


class _Error(Struct):
    message: str = ""


class _CodexTurn(Struct):
    error: _Error = field(default_factory=_Error)


class _Data(Struct, rename="camel"):
    """The fields of a run's result, and then those of the end of an agent's turn."""

    success: bool = False
    run_id: str = ""
    abort_reason: str | None = None
    abort_code: str | None = None
    completed_stories: list[str] = field(default_factory=list)
    failed_stories: list[str] = field(default_factory=list)
    verification_status: str | None = None
    verification: events.Verification | None = None
    agent_id: str = ""
    is_error: bool = False
    result_text: str | None = None
    raw: _CodexTurn = field(default_factory=_CodexTurn)


class _Item(Struct):
    type: str
    data: _Data


class _Record(Struct):
    item: _Item


class AuditLog(Struct):
    path: str
    result: _Data | None
    # By story: the error with which its agent's last turn ended.
    agent_errors: dict[str, str]

    def fill_in(self, state: Folded, mask: Callable[[bytes], bytes] | None, now: int) -> None:
        """Adds to `state` what baro did not print. Call it once, and not for a baro that we cut short.

        The log is unmasked. Without `mask`, as when a restart lost the run's credentials, only known phrases are taken.
        """
        for story in state.stories.values():
            if story.state == "failed" and (words := self.agent_errors.get(story.id)):
                words = mask(words.encode()).decode() if mask else " · ".join(_found(limits.PHRASES, words))
                if words[:40] not in (story.error or ""):
                    story.error = f"{one_line(words, 300)} ({story.error})"
        if self.result and not state.done:
            done = _as_done(self.result)
            line = mask(msgspec.json.encode(done)) if mask else msgspec.json.encode(_without_free_text(done))
            fold(state, line, now)


def find_audit_log(
    environ: Mapping[str, str], cwd: str, baro_run_id: str, started_at: int, ended_at: int
) -> AuditLog | None:
    """The log that is surely this attempt's. `environ` is baro's, and `baro_run_id` its BARO_RUN_ID.

    baro names a log only for the last part of `cwd` and the second at which it began, so two attempts
    can even share one. 0.91 puts our id in the records. A newer baro makes up an id, but the file
    beside the log names the directory.
    """
    cwd = os.path.realpath(cwd)
    name = re.compile(re.escape(re.sub(r"[ \t\n]", "_", os.path.basename(cwd))) + r"-(\d+)\.jsonl")
    for home in filter(None, [environ.get("BARO_HOME"), "HOME" in environ and f"{environ['HOME']}/.baro"]):
        with contextlib.suppress(OSError):
            for found in filter(None, map(name.fullmatch, os.listdir(f"{home}/runs"))):
                is_in_time = started_at // 1000 <= int(found[1]) <= ended_at // 1000
                if is_in_time and (log := _if_ours(f"{home}/runs/{found[0]}", cwd, baro_run_id)):
                    return log
    return None


def _if_ours(path: str, cwd: str, baro_run_id: str) -> AuditLog | None:
    run_ids, results, errors = set(), [], {}
    for line in _last_lines(path):
        if found := _RUN_ID.search(line):
            run_ids.add(os.fsdecode(found[1]))
        if _WANTED.search(line):
            with contextlib.suppress(*events.DECODE_ERRORS):
                item = msgspec.json.decode(line, type=_Record).item
                if item.type == _RESULT:
                    results.append(item.data)
                elif item.type in _TURN_ENDS:
                    data = item.data
                    errors[data.agent_id] = (data.is_error and data.result_text) or data.raw.error.message
    is_shared = len(run_ids) > 1
    if baro_run_id in run_ids:
        results = [result for result in results if result.run_id == baro_run_id]
    elif is_shared or _directories(path.removesuffix("jsonl") + "stderr.txt") != {cwd}:
        return None
    return AuditLog(path, results[0] if results else None, {} if is_shared else errors)


def _directories(stderr_path: str) -> set[str]:
    started = (
        re.match(rb"\[cli\] starting .* cwd=(.*?)(?: \w+=|$)", line) for line in _last_lines(stderr_path)
    )
    return {os.fsdecode(found[1]) for found in started if found}


def _last_lines(path: str) -> Iterator[bytes]:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
            yield from file


def _as_done(result: _Data) -> events.Done:
    return events.Done(
        success=result.success,
        stats=events.Stats(len(result.completed_stories), len(result.failed_stories)),
        abort_reason=result.abort_reason or "",
        abort_code=result.abort_code,
        verification_status=result.verification_status or "",
        verification=result.verification or events.Verification(),
    )


def _without_free_text(done: events.Done) -> events.Done:
    done.abort_reason = "; ".join(_found(verdict.PHRASES, done.abort_reason))
    for check in done.verification.commands or ():
        check.tail = ""
        if not re.fullmatch(COMMAND, check.command):
            check.command = "a check"
    return done


def _found(phrases: list[str], text: str) -> list[str]:
    return [found[0] for found in re.finditer("|".join(phrases), text, re.I)]
