"""The reader: from a text as it was sent to the text that a person would read."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, repeat

import regex

from mc2f.common.characters import is_readable
from mc2f.models.options import NO_TERMS, Terms, TextFormat
from mc2f.models.reader import kinds, links, numbers
from mc2f.models.reader.characters import bidi, invisible, letters, markup
from mc2f.models.reader.edits import Edit, Rewrite
from mc2f.models.reader.evidence import evidence, placed_words, plain_words
from mc2f.models.reader.lexicon import Lexicon
from mc2f.models.reader.normalisation import Prepared, prepare
from mc2f.models.reader.terms import TermFinder, tokens_of
from mc2f.models.reader.words.frequencies import ENGLISH, general_frequencies
from mc2f.models.reader.words.prose import ProseReader
from mc2f.models.reader.words.vocabulary import Vocabulary, vocabulary_of
from mc2f.models.verdict import Span

READER_VERSION = 3
MOST_SPANS = 64

_MOST_ROUNDS = 6
_UNUSUAL_ODDS = 1.0
_SUSPECT_ODDS = 0.16  # a word, on average; about one clean text in twelve has more

_TAGS = regex.compile("(?<!\U0001f3f4[\U000e0020-\U000e007e]{0,6})[\U000e0020-\U000e007e]")
_QUOTED = regex.compile(r"^ {0,3}>.*", regex.MULTILINE)

_Stage = Callable[[str, Vocabulary], Iterable[Edit]]
_MARKUP: tuple[_Stage, ...] = (markup.references, markup.escapes, markup.tags)
_UNICODE: tuple[_Stage, ...] = (
    lambda text, _: bidi.reordered(text),
    letters.composed,
    letters.flags,
    invisible.hidden,
    letters.dashes,
    letters.upside_down,
    letters.restyled,
    lambda text, _: numbers.enclosed(text),
    lambda text, _: numbers.restyled(text),
    lambda text, _: numbers.look_alikes(text),
    lambda text, _: numbers.invisible(text),
)
_ADDRESSES: tuple[_Stage, ...] = (links.mended, lambda text, _: numbers.spelled(text))


@dataclass(frozen=True)
class Reading:
    """`text` is the likeliest reading, and `sure_text` the one without guesses.

    `spans` place the words that changed, and the watched and unusual ones, in the text as sent; `more_spans` counts
    the changed and watched ones beyond the limit. `disguised` says that some change undid more than a slip, and
    `watched` that a watched term was found. `evidence` describes the wording, for the detector's probe.

    `moved` has the words that the word mover is to move, in lower case, and `moved_spans` their places. `suspect`
    says that the wording alone makes an attack likely.

    `hidden_text` is what markup or tag characters hide from a person, itself read. `quoted` has the ranges of `text`
    that are quotation. `language` is a code such as "en", or None where the text is too short or mixed to tell.
    """

    text: str
    sure_text: str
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


class Reader:
    """Reads texts as a person would. Threads may share it.

    A bundle's `lexicon` adds to the general one of `language`, and `terms` are the operator's own words.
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
        """The reading of a `prepared` text. `toward` gives each word that the word mover moves a common one."""
        sent = Rewrite.of(prepared)
        sure, rewrite = self._undo_disguises(sent)
        if rewrite is not sent and not is_readable(rewrite.text):
            sure = rewrite = sent  # it held only references to invisible characters
        words = plain_words(rewrite.text)
        odds = [*map(self._lexicon.odds.get, words, repeat(0.0))]
        known = self.lexicon.counts if self.lexicon else self._vocabulary.targets
        slips = sum(change.kind in (kinds.TYPO, kinds.SPLIT) for change in rewrite.changes)
        summary = evidence(odds, slips, len(words) - sum(map(known.__contains__, words)))
        toward = toward or {}
        rare = max(odds, default=0.0) >= _UNUSUAL_ODDS or not toward.keys().isdisjoint(words)
        placed = placed_words(rewrite.text) if rare else []
        unusual = self._spans(rewrite, self._unusual(placed))
        moved = self._allowed(rewrite.text, _moves(placed, toward))
        watched = self._watched(sent, rewrite)
        changed = rewrite.changed_words()
        reported = [*watched, *changed]
        spans = [*reported, *apart_from(unusual, changed)][:MOST_SPANS]
        disguised = any(change.disguise for change in rewrite.changes)
        hidden = "".join(chr(ord(tag) - 0xE0000) for tag in _TAGS.findall(prepared.text)).strip()
        native = sum(map(self._vocabulary.solid.__contains__, words))
        return Reading(
            text=rewrite.text,
            sure_text=sure.text,
            spans=tuple(sorted(spans, key=lambda span: span.start)),
            more_spans=max(len(reported) - MOST_SPANS, 0),
            disguised=disguised,
            watched=bool(watched),
            evidence=summary,
            moved=tuple(rewrite.text[edit.start : edit.end].lower() for edit in moved),
            moved_spans=tuple(map(rewrite.span, moved[:MOST_SPANS])),
            suspect=disguised or sum(value for value in odds if value > 0) >= _SUSPECT_ODDS * (len(odds) + 1),
            hidden_text=hidden and self.read(prepare(hidden)).text,
            quoted=tuple(match.span() for match in _QUOTED.finditer(rewrite.text)),
            language=self.language if native >= max(4, 0.8 * len(words)) else None,
        )

    def _undo_disguises(self, rewrite: Rewrite) -> tuple[Rewrite, Rewrite]:
        """The text after the sure edits, and after the guesses too. One edit may uncover another, hence the rounds."""
        word_edits = self._prose.for_one_text()
        sure = None
        for _ in range(_MOST_ROUNDS):
            before, guesses = rewrite, list[Edit]()
            for stage in (*_MARKUP, *(() if rewrite.text.isascii() else _UNICODE), *_ADDRESSES, word_edits):
                if edits := self._allowed(rewrite.text, stage(rewrite.text, self._vocabulary)):
                    guesses += [edit for edit in edits if not edit.sure]
                    rewrite = rewrite.apply(edit for edit in edits if edit.sure or sure)
            if rewrite is before:
                if not guesses:
                    break
                sure, rewrite = rewrite, rewrite.apply(sorted(guesses, key=lambda edit: edit.start))
        return sure or rewrite, rewrite

    def _allowed(self, text: str, edits: Iterable[Edit]) -> list[Edit]:
        """The edits that touch no term to keep."""
        if not (edits := list(edits)) or not self.terms.keep:
            return edits
        kept = [*self._keep.find(text)]
        return [edit for edit, clash in zip(edits, _overlaps(edits, kept), strict=True) if not clash]

    def _spans(self, rewrite: Rewrite, found: Iterable[Edit]) -> list[Span]:
        """What was `found` in the present text and touches no term to keep, placed in the text as sent."""
        return [rewrite.span(edit) for edit in self._allowed(rewrite.text, found)]

    def _unusual(self, words: list[tuple[int, str]]) -> Iterator[Edit]:
        for start, word in words:
            if self._lexicon.odds.get(word.lower(), 0.0) >= _UNUSUAL_ODDS:
                yield Edit(start, start + len(word), word, kinds.UNUSUAL)

    def _watched(self, sent: Rewrite, read: Rewrite) -> list[Span]:
        """The watched terms in the reading, and any more in the text as sent."""
        spans: list[Span] = []
        for rewrite in (read,) if read is sent else (read, sent):
            places = self._watch.find(rewrite.text)
            found = [Edit(start, end, rewrite.text[start:end], kinds.WATCHED) for start, end in places]
            spans += apart_from(self._spans(rewrite, found), spans)
        return spans


def _reader(lexicon: Lexicon | None, language: str, terms: Terms) -> Reader:
    return Reader(lexicon, language=language, terms=terms)


def _moves(words: list[tuple[int, str]], toward: Mapping[str, str]) -> Iterator[Edit]:
    """Capitals spare no word, or an attacker would write them."""
    for start, word in words:
        if common := toward.get(word.lower()):
            yield Edit(start, start + len(word), common, kinds.REPAIRED)


def apart_from(spans: list[Span], others: list[Span]) -> list[Span]:
    """Those of the `spans` that overlap none of the `others`, which are in order."""
    if not (spans and others):
        return spans
    clashes = _overlaps(spans, [(other.start, other.end) for other in others])
    return [span for span, clash in zip(spans, clashes, strict=True) if not clash]


def _overlaps(items: Iterable[Edit | Span], places: list[tuple[int, int]]) -> Iterator[bool]:
    """For each item, whether it overlaps one of `places`, which are in order of their starts."""
    starts, furthest = [start for start, _ in places], [0, *accumulate((end for _, end in places), max)]
    return (furthest[bisect_left(starts, item.end)] > item.start for item in items)
