"""What `mc2f serve` can be told. Light to import, for the command line's sake."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class Expose(StrEnum):
    """Scores guide an attacker's search; `label` withholds them."""

    SCORES = "scores"
    LABEL = "label"


@dataclass(frozen=True, kw_only=True)
class Limits:
    body_bytes: int = 2 * 2**20
    texts: int = 256
    text_characters: int = 100_000
    request_characters: int = 300_000
    request_tokens: int = 32_768
    reading_seconds: float = 3.0
    header_bytes: int = 64 * 2**10
    header_seconds: float = 10.0
    connections: int = 1000


@dataclass(frozen=True)
class Settings:
    """Without `queue_tokens`, each model's queue holds `queue_seconds` of work at the measured rate.

    `readers` counts the processes that read texts for each model. With 0 threads do, and with None the device decides.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    metrics_port: int | None = None
    config: Path | None = None
    limits: Limits = field(default_factory=Limits)
    queue_seconds: float = 10.0
    queue_tokens: int | None = None
    deadline_seconds: float = 60.0
    drain_seconds: float = 0.0
    expose: Expose = Expose.SCORES
    audit_file: Path | None = None
    audit_bytes: int = 50 * 2**20
    audit_sample_size: int = 2000
    audit_sample: float | None = None
    audit_days: float = 30.0
    verdict_cache_bytes: int = 32 * 2**20
    readers: int | None = None
    screen_check_share: float = 0.01
    history_seconds: float = 3600.0
    history_bytes: int = 80 * 2**20
    history_url: str | None = field(default=None, repr=False)
    history_secret: str | None = field(default=None, repr=False)
