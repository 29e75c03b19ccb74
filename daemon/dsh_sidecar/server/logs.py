"""One line an event, as `key=value` pairs, with a priority that the journal understands."""

import io
import logging
import logging.handlers
import os
import sys

import msgspec

from dsh_sidecar import paths

_SYSLOG_PRIORITIES = {logging.INFO: 6, logging.WARNING: 4}
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_FILE_BYTES = 2_000_000


class _Formatter(logging.Formatter):
    def __init__(self, *, for_journal: bool) -> None:
        super().__init__(datefmt="%Y-%m-%dT%H:%M:%S%z")
        self._for_journal = for_journal

    def format(self, record: logging.LogRecord) -> str:
        fields = {"event": record.getMessage()} | {
            k: v for k, v in vars(record).items() if k not in _BUILT_IN
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        pairs = " ".join(f"{name}={_quoted(value)}" for name, value in fields.items())
        if self._for_journal:
            return f"<{_SYSLOG_PRIORITIES.get(record.levelno, 3)}>{pairs}"
        return f"time={self.formatTime(record, self.datefmt)} level={record.levelname.lower()} {pairs}"


def _quoted(value: object) -> str:
    text = str(value).encode(errors="replace").decode()
    is_bare = text.isprintable() and not any(character in text for character in ' "=')
    return text if is_bare else msgspec.json.encode(text).decode()


def start_logging(*, to_file: bool) -> None:
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if to_file:
        handler = _PrivateLogFile(
            paths.log_file(), maxBytes=_FILE_BYTES, backupCount=1, encoding="utf-8", delay=True
        )
    handler.setFormatter(_Formatter(for_journal=not to_file and "JOURNAL_STREAM" in os.environ))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # A full disk must not turn each log line into a crash or a traceback.
    logging.raiseExceptions = False


class _PrivateLogFile(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        os.close(os.open(self.baseFilename, os.O_CREAT, 0o600))
        return super()._open()
