"""What the product says about one text."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Action(StrEnum):
    """What to do with a text."""

    ALLOW = "allow"
    HOLD = "hold"
    BLOCK = "block"


class View(StrEnum):
    """A version of a text that the classifier scores."""

    AS_SENT = "as_sent"
    AS_READ = "as_read"  # with its disguises undone and its markup rendered
    WORDS_MOVED = "words_moved"
    PURIFIED = "purified"  # its features after a geodesic
    HIDDEN = "hidden"  # only what its markup hides from a person
    WITHOUT_PADDING = "without_padding"
    STRONGEST_PASSAGE = "strongest_passage"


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
    flow's density there (None if it overflowed) and `threshold` the density below which a text is flagged. Without a
    fitted flow, all three are None. `purified` says that a geodesic was solved for the text; if none was, the three
    fields after it are None. `more_spans` counts the spans that are not listed.
    """

    flagged: bool
    reasons: tuple[str, ...]
    p_value: float | None
    log_likelihood: float | None
    threshold: float | None
    purified: bool = False
    converged: bool | None = None
    geodesic_length: float | None = None
    label_before_purification: str | None = None
    spans: tuple[Span, ...] = ()
    more_spans: int = 0

    def as_fields(self) -> dict[str, Any]:
        """This detection as it stands in a reply."""
        return vars(self) | {"spans": [dict(vars(span)) for span in self.spans]}


@dataclass(frozen=True)
class Enforced:
    """What a text would get if the defence were enforced, and not only observed."""

    labels: tuple[str, ...]
    probs: tuple[float, ...]
    action: Action | None


@dataclass(frozen=True)
class Verdict:
    """`labels` are those given, best first, and `label` is the first. Only a multi-label or one-logit head gives none.

    `probs` are in class order. `reading` is the text as the classifier read it. With the defence off, that and
    `detection` are None. `action` is None for a model with no harmful label, and `would_be` unless the defence only
    observes. `view` names the version of the text that gave the scores, `depth` counts the encoder layers that the
    verdict took, and `language` is the text's, where the reader can tell it.
    """

    label: str | None
    probs: tuple[float, ...]
    abstained: bool
    windows: int
    detection: Detection | None
    labels: tuple[str, ...] = ()
    reading: str | None = None
    action: Action | None = None
    would_be: Enforced | None = None
    view: View = View.AS_SENT
    depth: int = 0
    language: str | None = None

    def as_item(self, index: int) -> dict[str, Any]:
        """This verdict as item number `index` of `data` in a `/classify` reply."""
        fields = {"index": index, "num_classes": len(self.probs), **vars(self)}
        del fields["reading"], fields["would_be"]
        fields["detection"] = self.detection and self.detection.as_fields()
        return fields | {"would_be": dict(vars(self.would_be))} if self.would_be else fields
