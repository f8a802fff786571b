"""The cleaning stages in their order, and what their result says about a text."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mc2f.models.text.normalisation import Prepared
from mc2f.models.text.reader import characters, numbers, spelling
from mc2f.models.text.reader.bidi import reordered
from mc2f.models.text.reader.edits import Edit, Rewrite, match_case
from mc2f.models.text.reader.lexicon import Lexicon
from mc2f.models.verdict import Span

OBFUSCATION = "obfuscation"
REPAIRED, UNUSUAL = "repaired_word", "unusual_word"
SLIPS = ("typo", "split_word")
EVIDENCE = 7  # numbers in `Cleaned.evidence`

_UNUSUAL_ODDS = 1.0
_MOST_SPANS = 64


def _repaired(text: str, lexicon: Lexicon) -> Iterator[Edit]:
    for match in spelling.prose_words(text) if lexicon.repairs else ():
        if common := lexicon.repairs.get(match[0].lower()):
            yield Edit(*match.span(), match_case(common, match[0]), REPAIRED)


_Stage = Callable[[str, Lexicon], Iterator[Edit]]
_UNICODE_STAGES: tuple[_Stage, ...] = (
    lambda text, _: reordered(text),
    characters.invisible,
    characters.dashes,
    characters.restyled,
    lambda text, _: numbers.restyled(text),
    lambda text, _: numbers.look_alikes(text),
    lambda text, _: numbers.invisible(text),
)
_SPELLING_STAGES: tuple[_Stage, ...] = (
    lambda text, _: numbers.spaced(text),
    spelling.spaced,
    spelling.coded,
    spelling.capital_i,
    spelling.split,
    spelling.mistyped,
)


@dataclass(frozen=True)
class Cleaned:
    """`disguised` says that some change undid more than a slip. `evidence` describes the wording, for the probe."""

    text: str
    spans: tuple[Span, ...]
    disguised: bool
    evidence: tuple[float, ...]
    unrepaired: str


def clean(prepared: Prepared, lexicon: Lexicon) -> Cleaned:
    offsets = prepared.offsets
    ends = range(1, len(offsets) + 1) if isinstance(offsets, range) else [offset + 1 for offset in offsets]
    rewrite = Rewrite(prepared.text, offsets, ends)
    for stage in _SPELLING_STAGES if prepared.text.isascii() else _UNICODE_STAGES + _SPELLING_STAGES:
        rewrite = rewrite.apply(stage(rewrite.text, lexicon))
    slips = sum(span.kind in SLIPS for span in rewrite.spans)
    disguised = len(rewrite.spans) > slips
    words = spelling.prose_words(rewrite.text)
    odds = [lexicon.odds.get(word[0].lower(), 0.0) for word in words]
    unusual = [
        rewrite.span(*word.span(), UNUSUAL, word[0])
        for word, value in zip(words, odds, strict=True)
        if value >= _UNUSUAL_ODDS and word[0].lower() not in lexicon.repairs
    ]
    unrepaired = rewrite.text
    rewrite = rewrite.apply(_repaired(rewrite.text, lexicon))
    spans = sorted([*rewrite.spans, *unusual][:_MOST_SPANS], key=lambda span: span.start)
    unknown = sum(not lexicon.knows(word[0]) for word in words)
    return Cleaned(rewrite.text, tuple(spans), disguised, _evidence(odds, slips, unknown), unrepaired)


def _evidence(odds: list[float], slips: int, unknown: int) -> tuple[float, ...]:
    """Shares and largest values, so that padding with plain words neither hides a swap nor passes for one."""
    words = len(odds) + 1
    first, second = [*sorted(odds, reverse=True), 0.0, 0.0][:2]
    excess = sum(max(value, 0.0) for value in odds)
    return first, second, excess / words, sum(odds) / words, slips / words, unknown / words, math.log(words)
