"""Structured logging, as klog-style text or JSON, at a verbosity that can change live."""

import json
import logging
import sys
import time

from maar.api.log_settings import DEFAULT_VERBOSITY, LogFormat
from maar.api.times import format_time

__all__ = ["DEFAULT_VERBOSITY", "LogFormat", "Logger", "configure_logging"]

_DEEPEST = logging.INFO - 1


class Logger:
    """Messages are constant text. Everything that varies is a field, and is quoted on output."""

    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(name)

    def error(self, message: str, /, **fields: object) -> None:
        self._log(logging.ERROR, message, fields)

    def exception(self, message: str, /, **fields: object) -> None:
        """An error with the traceback of the exception being handled."""
        self._log(logging.ERROR, message, fields, traceback=True)

    def warning(self, message: str, /, **fields: object) -> None:
        self._log(logging.WARNING, message, fields)

    def info(self, message: str, /, **fields: object) -> None:
        """Shown at every verbosity."""
        self._log(logging.INFO, message, fields)

    def detail(self, verbosity: int, message: str, /, **fields: object) -> None:
        """1: components. 2: Jobs and Queues. 3: gang decisions. 4: pods. 5: API requests."""
        if self.shows(verbosity):
            self._log(logging.INFO - verbosity, message, fields)

    def shows(self, verbosity: int) -> bool:
        return self._logger.isEnabledFor(logging.INFO - verbosity)

    def _log(
        self, level: int, message: str, fields: dict[str, object], *, traceback: bool = False
    ) -> None:
        self._logger.log(level, message, extra={"fields": fields}, exc_info=traceback, stacklevel=3)


def configure_logging(*, verbosity: int, log_format: LogFormat) -> None:
    """Libraries stay at warnings whatever the verbosity: their debug output can hold secrets."""
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(logging.StreamHandler(sys.stderr))
    root.setLevel(logging.WARNING)
    root.handlers[0].setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logging.getLogger("maar").setLevel(logging.INFO - min(verbosity, _DEEPEST))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        severity = "I" if record.levelno <= logging.INFO else record.levelname[0]
        moment = time.strftime("%m%d %H:%M:%S", time.gmtime(record.created))
        header = f"{severity}{moment}.{int(record.created % 1 * 1e6):06} {record.process:7}"
        fields = "".join(f" {name}={_quote(value)}" for name, value in _fields(record).items())
        line = f"{header} {record.filename}:{record.lineno}] {_quote(record.getMessage())}{fields}"
        if record.exc_info:
            # Indented, so that text inside an exception cannot pass for a log line.
            traceback = self.formatException(record.exc_info).splitlines()
            line += "".join(f"\n\t{_quote(each)[1:-1]}" for each in traceback)
        return line


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "ts": format_time(record.created, micros=True),
            "level": "info" if record.levelno <= logging.INFO else record.levelname.lower(),
            "v": max(logging.INFO - record.levelno, 0),
            "caller": f"{record.filename}:{record.lineno}",
            "msg": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return _quote(entry | {k: v for k, v in _fields(record).items() if k not in entry})


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return getattr(record, "fields", {})


def _quote(value: object) -> str:
    return json.dumps(value, default=str)
