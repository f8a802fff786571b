"""What the product says about one text."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Span:
    """Suspect characters of the text as it was sent, counted in code points, and what the classifier read there."""

    start: int
    end: int
    kind: str
    reads_as: str


@dataclass(frozen=True)
class Detection:
    """The detector's findings on a text's most suspicious window.

    `p_value` is the share of clean calibration texts that looked at least as suspicious. `log_likelihood` is the
    flow's density there (None if it overflowed) and `threshold` the density below which a text is flagged. The three
    fields after `purified` are None unless the text was purified.
    """

    flagged: bool
    reasons: tuple[str, ...]
    p_value: float
    log_likelihood: float | None
    threshold: float
    purified: bool = False
    converged: bool | None = None
    geodesic_length: float | None = None
    label_before_purification: str | None = None
    spans: tuple[Span, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """A label, the probabilities in class order, and the detection (None with the defence off)."""

    label: str
    probs: tuple[float, ...]
    abstained: bool
    windows: int
    detection: Detection | None

    def as_item(self, index: int) -> dict[str, Any]:
        """This verdict as one item of `data` in a `/classify` reply."""
        return {"index": index, "num_classes": len(self.probs), **asdict(self)}
