"""One JSON object a line on standard output. No line holds a user's text."""

import asyncio
import json
import logging
import sys
import time
import traceback
from datetime import UTC, datetime
from typing import Any

_logger = logging.getLogger("mc2f")
_requests: list[tuple[float, dict[str, Any]]] = []  # only the event loop touches them
_GATHERING_SECONDS = 0.05


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        # An exception's message may quote a text, so only its type and its place are given.
        trace = {"error": type(error).__name__, "trace": traceback.format_tb(error.__traceback__)} if error else {}
        named = {"level": record.levelname.lower(), "event": record.getMessage()}
        lines = getattr(record, "lines", [(record.created, getattr(record, "fields", {}) | trace)])
        return "\n".join(json.dumps({"time": _time(created), **named, **fields}) for created, fields in lines)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Json())
    for name, level in (("mc2f", logging.INFO), ("uvicorn", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)


def log(event: str, **fields: Any) -> None:
    _logger.info(event, extra={"fields": fields})


def log_request(**fields: Any) -> None:
    """Requests' lines are written a moment later and together, since every write hands Python's lock to a worker."""
    if not _requests:
        asyncio.get_running_loop().call_later(_GATHERING_SECONDS, write_requests)
    _requests.append((time.time(), fields))


def write_requests() -> None:
    if _requests:
        _logger.info("request", extra={"lines": _requests.copy()})
        _requests.clear()


def log_warning(message: str) -> None:
    _logger.warning("warning", extra={"fields": {"message": message}})


def log_error(event: str, **fields: Any) -> None:
    _logger.error(event, extra={"fields": fields})


def log_failure(error: BaseException) -> None:
    _logger.error("failure", exc_info=error)
