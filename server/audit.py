"""The opt-in file of flagged texts, which `mc2f train` reads once somebody has filled in its labels."""

import json
import os
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.models.verdict import Verdict


class Audit:
    """JSON Lines in `path` and one older file beside it, which together stay within `most_bytes`."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._half = path, most_bytes // 2
        self._lock = threading.Lock()
        try:
            self._append(b"")
        except OSError as error:
            raise UserError(f"cannot write the audit file {path} ({error.strerror}); choose a writable one") from None

    def record(self, request_id: str, model: str, texts: Sequence[str], verdicts: Sequence[Verdict]) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        for text, verdict in zip(texts, verdicts, strict=True):
            if verdict.detection and verdict.detection.flagged:
                found = {"reasons": verdict.detection.reasons, "p_value": verdict.detection.p_value}
                entry = {"text": text, "label": None, "served_label": verdict.label, **found}
                self._append(
                    f"{json.dumps(entry | {'time': time, 'request_id': request_id, 'model': model})}\n".encode()
                )

    def _append(self, line: bytes) -> None:
        if len(line) > self._half:
            return
        with self._lock:
            if self._path.exists() and self._path.stat().st_size + len(line) > self._half:
                self._path.replace(self._path.with_stem(f"{self._path.stem}.1"))
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(line)
