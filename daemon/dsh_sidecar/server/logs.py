"""One line an event, as `key=value` pairs, with a priority that the journal understands."""

import logging
import os
import sys
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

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


class _PrivateLogFile(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", opener=paths.open_privately)


def start_logging(*, to_file: bool) -> None:
    handler = (
        _PrivateLogFile(paths.log_file(), maxBytes=_FILE_BYTES, backupCount=1, delay=True)
        if to_file
        else logging.StreamHandler(sys.stderr)
    )
    handler.setFormatter(_Formatter(for_journal=not to_file and "JOURNAL_STREAM" in os.environ))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
