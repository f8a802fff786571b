"""One JSON object a line on standard output. No line holds a user's text."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("mc2f")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
        error = record.exc_info[1] if record.exc_info else None
        # An exception's message may quote a text, so only its type and its place are given.
        trace = {"error": type(error).__name__, "trace": traceback.format_tb(error.__traceback__)} if error else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Json())
    for name, level in (("mc2f", logging.INFO), ("uvicorn", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)


def log(event: str, **fields: Any) -> None:
    _logger.info(event, extra={"fields": fields})


def log_warning(message: str) -> None:
    _logger.warning("warning", extra={"fields": {"message": message}})


def log_error(event: str, **fields: Any) -> None:
    _logger.error(event, extra={"fields": fields})


def log_failure(error: BaseException) -> None:
    _logger.error("failure", exc_info=error)
