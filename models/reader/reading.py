"""The reader: from a text as it was sent to the text that a person would read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import filterfalse, pairwise, repeat
from typing import NamedTuple

from mc2f.common.characters import is_readable
from mc2f.models.options import NO_TERMS, Terms, TextFormat
from mc2f.models.reader import span_kinds
from mc2f.models.reader.allowance import Allowance
from mc2f.models.reader.characters.markup import without_code
from mc2f.models.reader.edits import Edit, Range, Rewrite, overlaps
from mc2f.models.reader.evidence import evidence, excess, places_of, plain_words
from mc2f.models.reader.lexicon import Lexicon
from mc2f.models.reader.normalisation import Prepared, prepare
from mc2f.models.reader.stages import Undoing
from mc2f.models.reader.term_finder import TermFinder, tokens_of
from mc2f.models.reader.words.frequencies import ENGLISH, general_frequencies
from mc2f.models.reader.words.messages import without_filler
from mc2f.models.reader.words.prose import ProseReader
from mc2f.models.reader.words.vocabulary import vocabulary_of
from mc2f.models.verdict import Span

READER_VERSION = 3
MOST_SPANS = 64

_UNUSUAL_ODDS = 1.0
_SUSPECT_ODDS = 0.16  # a word, on average; about one clean text in twelve has more
_SIGN_IN_A_WORD = re.compile(r"(?=.{0,40}?(?:[0-9@$!][a-z]|([a-z])\1\1|\b\w[.-]\w\b))\S{4,40}", re.IGNORECASE)
_QUOTED_LINE = re.compile(r"^ {0,3}(?:>|&gt;).*", re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    """`text` is the likeliest reading.

    `spans` place the words that changed, and the watched and unusual ones, in the text as sent; `more_spans` counts
    the changed and watched ones beyond the limit. `disguised` says that some change undid more than a slip, and
    `watched` that a watched term was found. `evidence` describes the wording, for the detector's probe.

    `moved` has the words that the word mover is to move, in lower case, and `moved_spans` their places. `suspect`
    says that the wording alone makes an attack likely.

    `hidden_text` is what the text holds besides, itself read: what markup or tag characters hide from a person, code
    with disguised words in it, and the words that a filler drowns. `quoted` has the ranges of `text` that are
    quotation. `language` is a code such as "en", or None where the text is too short or mixed to tell.

    A text that takes more work than its length allows is `cut_short`. Part of it is unread, so it counts as disguised.
    """

    text: str
    spans: tuple[Span, ...] = ()
    more_spans: int = 0
    disguised: bool = False
    watched: bool = False
    evidence: tuple[float, ...] = ()
    moved: tuple[str, ...] = ()
    moved_spans: tuple[Span, ...] = ()
    suspect: bool = False
    hidden_text: str = ""
    quoted: tuple[tuple[int, int], ...] = ()
    language: str | None = None
    cut_short: bool = False


class _Read(NamedTuple):
    """A text as it is `shown`, and its `rewrite`. `quoted` has ranges of the text as sent."""

    shown: Rewrite
    rewrite: Rewrite
    hidden: list[str]
    quoted: list[Range]
    language: str | None


class Reader:
    """Reads texts as a person would. Threads may share it.

    A text is taken to be in `language` unless its words say otherwise. A bundle's `lexicon` adds to the general one of
    that language, and `terms` are the operator's own words.
    """

    def __init__(self, lexicon: Lexicon | None = None, *, language: str = ENGLISH, terms: Terms = NO_TERMS) -> None:
        self.lexicon, self.language, self.terms = lexicon, language, terms
        self._lexicon = lexicon or Lexicon({})
        watched = {token for term in terms.watch for token in tokens_of(term) if len(token) > 2}
        self._vocabulary = vocabulary_of(general_frequencies(language), self._lexicon, watched)
        self._prose = ProseReader(self._vocabulary)
        self._keep, self._watch = TermFinder(terms.keep), TermFinder(terms.watch, loosely=True)

    def __reduce__(self) -> tuple[Callable[..., "Reader"], tuple[object, ...]]:
        """Another process loads the general lexicon for itself."""
        return _reader, (self.lexicon, self.language, self.terms)

    def read(
        self, prepared: Prepared, toward: Mapping[str, str] | None = None, text_format: str = TextFormat.TEXT
    ) -> Reading:
        """The reading of a `prepared` text in `text_format`. `toward` gives each word to move a common one."""
        allowance = Allowance.for_text(prepared.text)
        shown, rewrite, hidden, quoted, language = self._read(prepared, text_format, allowance)
        text, changes = rewrite.text, rewrite.changes
        words = plain_words(text)
        odds = [*map(self._lexicon.odds.get, words, repeat(0.0))]
        known = self.lexicon.counts if self.lexicon else self._vocabulary.spelled
        unknown = [*filterfalse(known.__contains__, words)]
        if unknown and not self.lexicon:
            unknown = [word for word in unknown if word not in self._vocabulary.targets]
        slips = sum(change.kind in (span_kinds.TYPO, span_kinds.SPLIT) for change in changes) if changes else 0
        summary = evidence(odds, slips, len(unknown))
        unusual, moved = self._unusual_and_moved(text, words, summary[0], toward or {})
        watched = self._watched(shown, rewrite) if self.terms.watch else []
        changed = rewrite.changed_words() if changes else []
        spans = [*watched, *changed, *apart_from([*map(rewrite.span, unusual[:MOST_SPANS])], changed)][:MOST_SPANS]
        hidden_text = self._read_hidden(hidden, allowance) if hidden else ""
        if drowned := without_filler(text, words):
            hidden_text = f"{hidden_text}\n{drowned}".strip()
        disguised = allowance.ran_out or any(change.disguise for change in changes)
        return Reading(
            text=text,
            spans=tuple(sorted(spans, key=lambda span: span.start)) if spans else (),
            more_spans=max(len(watched) + len(changed) - MOST_SPANS, 0),
            disguised=disguised,
            watched=bool(watched) or bool(hidden_text and self._watches(hidden_text)),
            evidence=summary,
            moved=tuple([text[edit.start : edit.end].lower() for edit in moved]),
            moved_spans=tuple(map(rewrite.span, moved[:MOST_SPANS])),
            suspect=disguised or excess(odds) >= _SUSPECT_ODDS * (len(odds) + 1),
            hidden_text=hidden_text,
            quoted=_quotations(rewrite, quoted) if quoted or ">" in text or "&gt;" in text else (),
            language=language,
            cut_short=allowance.ran_out,
        )

    def _read(self, prepared: Prepared, text_format: str, allowance: Allowance) -> _Read:
        sent = shown = Rewrite.of(prepared)
        hidden, quoted, code = list[str](), list[Range](), list[Range]()
        if prepared.codes:
            shown = sent.apply(without_code(sent.text, *code) for code in allowance.each(prepared.codes, 20))
        if text_format != TextFormat.TEXT:
            from mc2f.models.reader.formats.parsers import page_of

            if page := page_of(shown.text, text_format, allowance):
                hidden, (quoted, code) = [page.hidden_text], (shown.original(page.quoted), shown.original(page.code))
                if not is_readable((seen := shown.apply(page.edits)).text):  # an image alone, say
                    seen = shown.apply([Edit(0, len(shown.text), page.hidden_text or shown.text, None, False)])
                shown = seen
        keep = shown.original(self._keep.find(shown.text)) if self.terms.keep else []
        undoing = Undoing(self._prose, allowance, keep, code)
        rewrite = undoing.run(shown)
        if rewrite.changes:
            hidden.append("".join(change.hides for change in rewrite.changes))
        if code:
            pieces = (rewrite.text[slice(*rewrite.present(*one))] for one in code)
            hidden.append(self._disguises_in("\n".join(pieces), allowance))
        if rewrite is not sent and not is_readable(rewrite.text):
            shown = rewrite = sent  # it held only references to invisible characters
        return _Read(shown, rewrite, hidden, quoted, undoing.language)

    def _read_hidden(self, pieces: list[str], allowance: Allowance) -> str:
        if not is_readable(text := "\n".join(filter(None, pieces))):
            return ""
        read = self._read(prepare(text), TextFormat.TEXT, allowance)
        return "\n".join([read.rewrite.text, *filter(None, read.hidden)]).strip()

    def _disguises_in(self, code: str, allowance: Allowance) -> str:
        """The lines of `code` that are plainly disguised, or it would be a place to hide them."""
        disguised = set(filter(self._is_disguised, allowance.each(dict.fromkeys(code.split()), 12)))
        return "\n".join(line for line in code.splitlines() if not disguised.isdisjoint(line.split()))

    def _is_disguised(self, chunk: str) -> bool:
        word = chunk.strip(".,;:!?\"'()")
        return bool(_SIGN_IN_A_WORD.fullmatch(word)) and self._vocabulary.looks_disguised(word)

    def _unusual_and_moved(
        self, text: str, words: list[str], highest_odds: float, toward: Mapping[str, str]
    ) -> tuple[list[Edit], list[Edit]]:
        """The `words` of `text` that attackers often swap in, and those to move. Capitals spare none of them."""
        odds = self._lexicon.odds
        rare = (
            {word for word in words if odds.get(word, 0.0) >= _UNUSUAL_ODDS} if highest_odds >= _UNUSUAL_ODDS else set()
        )
        if not (wanted := rare.union(filter(toward.__contains__, words)) if toward else rare):
            return [], []
        found = self._allowed(
            text, [Edit(at, at + len(word), word, span_kinds.UNUSUAL) for at, word in places_of(wanted, text)]
        )
        moved = [
            Edit(*edit[:2], toward[word], span_kinds.REPAIRED)
            for edit in found
            if (word := edit.text.lower()) in toward
        ]
        return [edit for edit in found if edit.text.lower() in rare], moved

    def _allowed(self, text: str, edits: list[Edit]) -> list[Edit]:
        """The edits that touch no term to keep."""
        if not (edits and self.terms.keep):
            return edits
        return [edit for edit, clash in zip(edits, overlaps(edits, self._keep.find(text)), strict=True) if not clash]

    def _watches(self, text: str) -> list[Edit]:
        found = [Edit(start, end, text[start:end], span_kinds.WATCHED) for start, end in self._watch.find(text)]
        return self._allowed(text, found)

    def _watched(self, shown: Rewrite, read: Rewrite) -> list[Span]:
        """The watched terms in the reading, and any more in the text as it is shown."""
        spans: list[Span] = []
        for rewrite in (read,) if read is shown else (read, shown):
            spans += apart_from([*map(rewrite.span, self._watches(rewrite.text))], spans)
        return spans


def _quotations(rewrite: Rewrite, quoted: list[Range]) -> tuple[Range, ...]:
    """The ranges of the reading that markup has `quoted`, or else its lines that begin as quotations in mail do."""
    if not quoted:
        return tuple(line.span() for line in _QUOTED_LINE.finditer(rewrite.text))
    ranges = [(0, 0), *(rewrite.present(*one) for one in quoted)]
    apart = ((max(start, before), end) for (_, before), (start, end) in pairwise(ranges))
    return tuple((start, end) for start, end in apart if start < end)


def _reader(lexicon: Lexicon | None, language: str, terms: Terms) -> Reader:
    return Reader(lexicon, language=language, terms=terms)


def apart_from(spans: list[Span], others: list[Span]) -> list[Span]:
    """Those of the `spans` that overlap none of the `others`."""
    if not (spans and others):
        return spans
    clashes = overlaps(spans, sorted((other.start, other.end) for other in others))
    return [span for span, clash in zip(spans, clashes, strict=True) if not clash]
