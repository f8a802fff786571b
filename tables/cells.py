"""A cell's value, whatever its type, as text."""

import base64
import json
import math
from datetime import date, time
from typing import Any


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_text(value: Any) -> str:
    """Nothing for a missing value, ISO 8601 for a date, base64 for bytes, JSON for a list or an object."""
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    if isinstance(value, bool | dict | list | tuple):
        return as_json(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(json.loads(json.dumps(value, default=as_text), parse_constant=lambda _: None))


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)
