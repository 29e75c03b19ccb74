"""baro's own log of a run. It still has the result when baro loses its `done` behind a large diff."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping

import msgspec
from msgspec import Struct, field

from dsh_sidecar.baro import events, verdict
from dsh_sidecar.baro.fold import fold
from dsh_sidecar.baro.masking_rules import COMMAND
from dsh_sidecar.baro.state import Folded

# The result is among the last records.
_TAIL_BYTES = 4 * 1024 * 1024
_HEAD_BYTES = 64 * 1024


class _Result(Struct, rename="camel"):
    success: bool = False
    run_id: str = ""
    abort_reason: str | None = None
    abort_code: str | None = None
    completed_stories: list[str] = field(default_factory=list)
    failed_stories: list[str] = field(default_factory=list)
    verification_status: str | None = None
    verification: events.Verification | None = None


class _Item(Struct):
    type: str
    data: _Result


class _Record(Struct):
    item: _Item


class AuditLog(Struct):
    path: str
    _result: _Result | None

    def recover_done(self, state: Folded, mask: Callable[[bytes], bytes] | None, now: int) -> None:
        """Folds in the `done` that baro would have printed. Not for a baro that we stopped.

        The log is unmasked. Without `mask`, as when a restart lost the run's credentials, its free text is left out.
        """
        if result := self._result:
            done = events.Done(
                success=result.success,
                stats=events.Stats(len(result.completed_stories), len(result.failed_stories)),
                abort_reason=result.abort_reason or "",
                abort_code=result.abort_code,
                verification_status=result.verification_status or "",
                verification=result.verification or events.Verification(),
            )
            fold(state, mask(msgspec.json.encode(done)) if mask else _without_free_text(done), now)


def _without_free_text(done: events.Done) -> bytes:
    done.abort_reason = "; ".join(re.findall("|".join(verdict.PHRASES), done.abort_reason))
    for check in done.verification.commands or ():
        check.tail = ""
        if not re.fullmatch(COMMAND, check.command):
            check.command = "a check"
    return msgspec.json.encode(done)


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
    tail = _read(path, -_TAIL_BYTES)
    results = _results(tail)
    if f'"{baro_run_id}"'.encode() in tail:
        return AuditLog(path, next((result for result in results if result.run_id == baro_run_id), None))
    started_in = re.findall(
        rb" cwd=(.*?)(?: \w+=|\n)", _read(path.removesuffix("jsonl") + "stderr.txt", _HEAD_BYTES)
    )
    if started_in == [os.fsencode(cwd)]:
        return AuditLog(path, results[0] if len(results) == 1 else None)
    return None


def _results(lines: bytes) -> list[_Result]:
    results = []
    for line in lines.split(b"\n"):
        if b'"run_completed"' in line:
            with contextlib.suppress(ValueError, RecursionError):
                item = msgspec.json.decode(line, type=_Record).item
                if item.type == "run_completed":
                    results.append(item.data)
    return results


def _read(path: str, size: int) -> bytes:
    """The first `size` bytes or, if it is negative, the last."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) + size) if size < 0 else 0)
        return file.read(abs(size))
