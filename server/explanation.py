"""Why a text got its label: the words that decided it, and their sentence.

The model is asked about parts of the text, in up to three rounds:

1. A very long text is cut into stretches, and the one that speaks most for the label is kept.
2. What is left is cut into overlapping passages, and again the strongest is kept.
3. Variants of that passage each keep about half of its words. A word's effect is the mean log-odds of the variants
   with it, less that of the variants without it (its Banzhaf value). Leaving out one word at a time would give no
   credit to two words of which either suffices.

Whatever the text's length, that makes at most `MOST_VARIANTS` texts. Stretches are bounded in tokens, and passages in
bytes, since no tokenizer makes more tokens than there are bytes.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from mc2f.common.arrays import Array
from mc2f.common.characters import is_readable
from mc2f.models.defender import Defender
from mc2f.models.options import TextFormat
from mc2f.models.verdict import Span, Verdict, View
from mc2f.models.views.passages import Words
from mc2f.server.sentences import without_markup

_PASSAGE_WORDS, _PASSAGE_BYTES = 24, 192
_STRETCH_BYTES = 512
_MOST_PARTS, _MOST_TOKENS = 96, 10_000  # of the first round
_MOST_PASSAGES = 16  # of the second round, after stretches
_PRIME = 31  # the third round has twice as many variants, and two more
MOST_VARIANTS = _MOST_PARTS + _MOST_PASSAGES + 2 * (_PRIME + 1)

_LONGEST_DISGUISE = 120  # characters; a longer span covers more than a word
_MOST_WORDS = 8
_LONGEST_SENTENCE = 60  # words; a longer one is a text without full stops
_LEAST_EFFECT, _LEAST_SHARE = 0.05, 0.25  # a word is listed from this effect on, and this share of the strongest
_NO_WORDS = "."  # stands for the empty text, which no model takes

_SPACED_LETTERS = regex.compile(r"(?<![\w'\u2019])\w(?: \w\b){2,29}")
_ABBREVIATION_DOT = regex.compile(r"(?<=^(?:mrs?|ms|dr|prof|st|vs|e\.g|i\.e))\.", regex.IGNORECASE)
_WITHOUT_PUNCTUATION = regex.compile(r"[^\p{P}](?:.*[^\p{P}])?", regex.DOTALL)


class _Word(NamedTuple):
    start: int
    end: int


async def explain(
    text: str,
    verdict: Verdict,
    defender: Defender,
    classify: Callable[[list[str]], Awaitable[list[Verdict]]],
    text_format: str = TextFormat.TEXT,
) -> dict[str, Any]:
    """The passage, the sentence and the words of `text` that speak most for the label of its `verdict`.

    Where no label was given, they are those of the label that came nearest to its threshold. `classify` gives the
    verdicts of `defender` on plain texts, and `text_format` is that of `text`. Offsets count code points of `text`, and
    effects are in log-odds.
    """
    if text_format != TextFormat.TEXT and verdict.view is not View.HIDDEN:
        shown = await asyncio.to_thread(without_markup, text, text_format)
        text = shown if is_readable(shown) else text
    label = _explained_label(verdict, defender)
    spans = verdict.detection.spans if verdict.detection else ()

    async def log_odds(parts: Sequence[Sequence[_Word]]) -> Array:
        variants = await asyncio.to_thread(lambda: [_joined(text, part) for part in parts])
        distinct = list(dict.fromkeys(variants))
        verdicts = dict(zip(distinct, await classify(distinct), strict=True))
        return np.array([_log_odds(verdicts[variant].probs, label, defender.task.exclusive) for variant in variants])

    async def strongest(parts: Sequence[Sequence[_Word]]) -> Sequence[_Word]:
        return parts[int((await log_odds(parts)).argmax()) if len(parts) > 1 else 0]

    words = await asyncio.to_thread(_words, text, spans)
    parts, complete = await asyncio.to_thread(_first_parts, text, words, spans, defender)
    passage = await strongest(parts)
    if len(_passages(text, passage)) > 1:
        passage = await strongest(_spread(_passages(text, _with_margins(passage, words)), _MOST_PASSAGES))
    if verdict.detection and verdict.detection.more_spans:
        spans = await asyncio.to_thread(_spans_within, text, passage, defender)
        passage = _merged([*passage, *_disguises(spans)])

    kept = _design(len(passage))
    scores = await log_odds([list(compress(passage, row)) for row in kept])
    effects = 2 * (scores @ kept - scores @ ~kept) / len(kept)
    least = max(_LEAST_EFFECT, _LEAST_SHARE * effects.max())
    ranked = [index for index in (-effects).argsort(kind="stable")[:_MOST_WORDS] if effects[index] >= least]
    sentence = _sentence(text, words, passage, int(effects.argmax()))
    return {
        "label": defender.labels[label],
        "given": verdict.label is not None,
        "passage": {"start": passage[0].start, "end": passage[-1].end, "log_odds": float(scores[0])},
        "sentence": {"start": sentence[0].start, "end": sentence[-1].end} if ranked else None,
        "words": [{**_described(text, passage[index], spans), "effect": float(effects[index])} for index in ranked],
        "complete": complete,
    }


def _explained_label(verdict: Verdict, defender: Defender) -> int:
    if verdict.label is not None:
        return defender.labels.index(verdict.label)

    def past_threshold(label: int) -> float:
        return _logit(verdict.probs[label]) - _logit(defender.task.thresholds.get(label, 0.5))

    return max(range(len(defender.labels)), key=past_threshold)


def _log_odds(probs: Sequence[float], label: int, exclusive: bool) -> float:
    """The other classes are summed, because one less a probability near one has no digits left."""
    return _logit(probs[label], sum(probs[:label]) + sum(probs[label + 1 :]) if exclusive else None)


def _logit(probability: float, rest: float | None = None) -> float:
    return float(np.log(max(probability, 1e-30) / max(1 - probability if rest is None else rest, 1e-30)))


def _words(text: str, spans: Sequence[Span]) -> list[_Word]:
    """The words of `text`. Spaced letters are one word also where no span says so, as with the defence off."""
    disguises = _disguises(spans)
    spaced = [
        run
        for run in (_Word(*match.span()) for match in _SPACED_LETTERS.finditer(text))
        if not any(word.start < run.end and run.start < word.end for word in disguises)
    ]
    pieces = Words.of(text).words  # with the space after each, they make up the text from its first word on
    starts = accumulate(map(len, pieces), initial=len(text) - sum(map(len, pieces)))
    plain = [_Word(start, start + (len(piece.rstrip()) or 1)) for piece, start in zip(pieces, starts, strict=False)]
    return _merged([*plain, *disguises, *spaced])


def _disguises(spans: Iterable[Span]) -> list[_Word]:
    return [_Word(span.start, span.end) for span in spans if 0 < span.end - span.start <= _LONGEST_DISGUISE]


def _merged(words: Iterable[_Word]) -> list[_Word]:
    """Overlapping words become one, as long as that stays short."""
    merged: list[_Word] = []
    for word in sorted(words):
        if not merged or word.start >= merged[-1].end:
            merged.append(word)
        elif word.end - merged[-1].start <= _LONGEST_DISGUISE:
            merged[-1] = _Word(merged[-1].start, max(word.end, merged[-1].end))
        elif word.end > merged[-1].end:
            merged.append(_Word(merged[-1].end, word.end))
    return merged


def _spans_within(text: str, passage: Sequence[_Word], defender: Defender) -> tuple[Span, ...]:
    """A verdict lists only the first spans of a text, so the passage is read again."""
    start, part = passage[0].start, text[passage[0].start : passage[-1].end]
    reading = defender.tokenize(part, TextFormat.TEXT).reading if is_readable(part) else None
    spans = reading.spans if reading else ()
    return tuple(Span(start + span.start, start + span.end, span.kind, span.reads_as) for span in spans)


def _first_parts(
    text: str, words: Sequence[_Word], spans: Sequence[Span], defender: Defender
) -> tuple[list[Sequence[_Word]], bool]:
    """The parts for the first round, and whether they cover the text. If not, those with spans are among them."""
    for parts in (_passages(text, words), _cut(text, words, len(words), _STRETCH_BYTES, overlap=False)):
        if len(parts) <= _MOST_PARTS and _tokens(text, parts, defender) <= _MOST_TOKENS:
            return parts, True
    marked = [part for part in parts if any(part[0].start <= span.start < part[-1].end for span in spans)]
    count = _MOST_PARTS
    while True:
        chosen = _spread(marked, count // 2)
        chosen += _spread([part for part in parts if part not in chosen], count - len(chosen))
        if (tokens := _tokens(text, chosen, defender)) <= _MOST_TOKENS:
            return chosen, False
        count = min(count - 1, count * _MOST_TOKENS // tokens)


def _tokens(text: str, parts: Sequence[Sequence[_Word]], defender: Defender) -> int:
    return sum(item.tokens for item in defender.row_maker.windows([_joined(text, part) for part in parts]))


def _passages(text: str, words: Sequence[_Word]) -> list[Sequence[_Word]]:
    return _cut(text, words, _PASSAGE_WORDS, _PASSAGE_BYTES, overlap=True)


def _cut(
    text: str, words: Sequence[_Word], most_words: int, most_bytes: int, *, overlap: bool
) -> list[Sequence[_Word]]:
    """Runs of `words` that cover them all. With `overlap`, each starts halfway through the one before."""
    before = [0, *accumulate(len(text[start:end].encode()) + 1 for start, end in words)]
    parts, first = [], 0
    while True:
        end = max(first + 1, min(first + most_words, bisect_left(before, before[first] + most_bytes + 1) - 1))
        parts.append(words[first:end])
        if end >= len(words):
            return parts
        first = (first + end + 1) // 2 if overlap else end


def _with_margins(stretch: Sequence[_Word], words: Sequence[_Word]) -> Sequence[_Word]:
    """A stretch with a few words on either side, since it may have been cut in the middle of the point."""
    first, margin = bisect_left(words, stretch[0]), _PASSAGE_WORDS // 4
    return words[max(first - margin, 0) : first + len(stretch) + margin]


def _sentence(text: str, words: Sequence[_Word], passage: Sequence[_Word], strongest: int) -> Sequence[_Word]:
    """The whole sentence that holds the `strongest` word of a `passage`, or in a very long one the words near it."""
    first = bisect_left(words, passage[0])
    near = _merged([*words[max(first - _LONGEST_SENTENCE, 0) : first + len(passage) + _LONGEST_SENTENCE], *passage])
    centre = next(index for index, word in enumerate(near) if word.end > passage[strongest].start)
    starts = [*(word.start for word in near), near[-1].end]
    sentences = Words(tuple(_ABBREVIATION_DOT.sub("", text[start:end]) for start, end in pairwise(starts))).sentences()
    sentence = next(each for each in sentences if centre in each)
    reach = _LONGEST_SENTENCE if len(sentence) <= _LONGEST_SENTENCE else _PASSAGE_WORDS // 2
    return near[max(sentence.start, centre - reach) : min(sentence.stop, centre + reach + 1)]


def _spread(parts: list[Sequence[_Word]], count: int) -> list[Sequence[_Word]]:
    """At most `count` of the `parts`, evenly spread from the first to the last."""
    return [parts[round(place)] for place in np.linspace(0, len(parts) - 1, min(count, len(parts)))]


def _joined(text: str, words: Sequence[_Word]) -> str:
    joined = "".join(" " * text[start - 1 : start].isspace() + text[start:end] for start, end in words).strip()
    return joined if is_readable(joined) else _NO_WORDS


def _design(words: int) -> NDArray[np.bool_]:
    """Which of so many `words` each variant keeps: (variants, words). The first keeps them all.

    This is a Plackett-Burman design with its mirror image. Each word is in half of the variants, and any three words
    appear in all their combinations equally often, so that no word gets credit for others.
    """
    squares = np.isin(np.arange(_PRIME), np.arange(1, _PRIME) ** 2 % _PRIME)
    half = np.array([np.ones(_PRIME, bool), *(np.roll(squares, shift) for shift in range(_PRIME))])
    return np.concatenate([half, ~half])[:, :words]


def _described(text: str, word: _Word, spans: Sequence[Span]) -> dict[str, Any]:
    """A word without the punctuation around it, unless that is part of its disguise."""
    start, end = word
    if core := _WITHOUT_PUNCTUATION.search(text, start, end):
        inside = [core.span(), *(place for place in _disguises(spans) if start <= place.start and place.end <= end)]
        start, end = min(first for first, _ in inside), max(last for _, last in inside)
    return {"start": start, "end": end, "text": text[start:end]}
