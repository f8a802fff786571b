"""The reader: what a person would read in a text, whatever was done to disguise it."""

from dataclasses import dataclass

from mc2f.models.options import NO_TERMS, Terms
from mc2f.models.text.normalisation import Prepared
from mc2f.models.text.reader.cleaner import EVIDENCE, REPAIRED, UNUSUAL, clean
from mc2f.models.text.reader.lexicon import Lexicon
from mc2f.models.verdict import Span

__all__ = ["EVIDENCE", "READER_VERSION", "UNUSUAL", "Lexicon", "Reader", "Reading", "Terms"]

READER_VERSION = 1


@dataclass(frozen=True)
class Reading:
    """`text` is the likeliest reading, and `sure_text` the same without its guesses.

    `more_spans` counts the changes that `spans` leaves out. `disguised` says that some change undid more than a slip,
    and `watched` that the text holds a watched term. `evidence` describes the wording, for the probe.

    `repaired_text` has common synonyms in place of rare words, if there are any, and `repairs` are those changes.
    """

    text: str
    sure_text: str
    spans: tuple[Span, ...] = ()
    more_spans: int = 0
    disguised: bool = False
    watched: bool = False
    evidence: tuple[float, ...] = ()
    repaired_text: str | None = None
    repairs: tuple[Span, ...] = ()


class Reader:
    """Reads texts in a `language`, with a bundle's own `lexicon` if there is one, and the operator's `terms`."""

    def __init__(self, lexicon: Lexicon | None = None, *, language: str = "en", terms: Terms = NO_TERMS) -> None:
        self.lexicon, self.language, self.terms = lexicon, language, terms

    def read(self, prepared: Prepared) -> Reading:
        lexicon = self.lexicon or Lexicon({})
        cleaned = clean(prepared, lexicon)
        spans = tuple(span for span in cleaned.spans if span.kind != REPAIRED)
        repairs = tuple(span for span in cleaned.spans if span.kind == REPAIRED)
        text, repaired = cleaned.unrepaired, cleaned.text if repairs else None
        return Reading(text, text, spans, 0, cleaned.disguised, False, cleaned.evidence, repaired, repairs)
