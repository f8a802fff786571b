"""What the screen learns from: rows of the traffic and of texts made from it, with the classifier's scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from random import Random

import numpy as np
import torch
from torch import Tensor

from mc2f.common.arrays import Array
from mc2f.common.progress import progress
from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.rows import Row
from mc2f.models.defender import Defender
from mc2f.models.reader.words.frequencies import ENGLISH, general_frequencies
from mc2f.models.runtimes import EncoderRuntime
from mc2f.models.runtimes.base import Batch
from mc2f.models.verdict import View
from mc2f.models.views.padding import PASSAGE_WORDS
from mc2f.models.views.passages import Words
from mc2f.training.defence.rewritten import Rewriter

_MOST_TOKENS = 200_000  # of the traffic itself; the states of all lessons are in memory at once
_MOST_REWRITTEN, _MOST_PADDED, _MOST_PASSAGES, _MOST_WORDS, _MOST_SINGLE_WORDS = 500, 1600, 5000, 24_000, 1500
_BEGINNING_WORDS = 16  # a text gives one score however long it is, so short ones teach most for their cost
_TELLING = -3.0  # the harm from which a word is taught on its own
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Lessons:
    """`rows` with the `logits` that the screen is to give them. The first `ordinary` ones are the traffic itself."""

    rows: list[Row]
    logits: Array
    ordinary: int


class Teacher:
    """Scores rows on a `runtime`, and keeps their `states` at its stop on the way."""

    def __init__(self, runtime: EncoderRuntime) -> None:
        self._runtime = runtime
        self.states: dict[Row, Tensor] = {}

    def logits(self, rows: Sequence[Row]) -> Array:
        paused = map(self._paused, chunks(rows, "Scoring texts for the screen"))
        return np.concatenate([self._runtime.head(self._runtime.encode(chunk)[POOLED]) for chunk in paused])

    def read(self, rows: Sequence[Row]) -> None:
        """Keep the states of `rows` whose own logits are not wanted."""
        for chunk in chunks(rows, "Reading padded texts"):
            self._paused(chunk)

    def _paused(self, rows: Sequence[Row]) -> Batch:
        new = [row for row in dict.fromkeys(rows) if row not in self.states] if self._runtime.stop else []
        paused = {each.row: each for each in self._runtime.pause(new)}
        self.states |= {row: torch.as_tensor(each.states).to("cpu", torch.float16) for row, each in paused.items()}
        return [paused.get(row, row) for row in rows]


def make_lessons(
    defender: Defender,
    teacher: Teacher,
    texts: Sequence[str],
    further: Sequence[str],
    rewriter: Rewriter,
    random: Random,
) -> Lessons:
    """The traffic, its rewritten versions, its passages, and every word that the model knows.

    A padded text is to score as high as it did without its padding, which is what the defence makes of it.
    """

    def rows_of(texts: Iterable[str]) -> list[Row]:
        return [item.views[item.as_read][0] for item in map(defender.row_maker, texts)]

    def some(population: Sequence[str], most: int) -> list[str]:
        return random.sample(population, min(most, len(population)))

    ordinary = rows_of(texts[: _MOST_TOKENS // 10])
    ordinary = ordinary[: int(np.searchsorted(np.cumsum(list(map(len, ordinary))), _MOST_TOKENS))]
    harmful = [text for text, _ in rewriter.targets]
    cut = map(Words.of, [*some(harmful, _MOST_PADDED), *some(texts, _MOST_PADDED)])
    passages = some([words.text(each) for words in cut for each in words.passages(PASSAGE_WORDS)], _MOST_PASSAGES)
    versions = replace(rewriter, innocent=()).rewrite(_MOST_REWRITTEN, random)
    respelled = [defender.row_maker(each.text) for each in versions]
    rows = [*ordinary, *(item.views[view][0] for item in respelled for view in sorted({View.AS_SENT, item.as_read}))]
    beginnings = ("".join(Words.of(text).words[:_BEGINNING_WORDS]) for text in further)
    vocabulary = _vocabulary_texts(defender, teacher, rewriter.innocent, random)
    rows += _plain_rows(defender, [*beginnings, *passages, *vocabulary])
    cores = [*2 * some(harmful, _MOST_PADDED // 2), *some(rewriter.innocent, _MOST_PADDED // 2)]
    teacher.read(padded := rows_of(rewriter.padded(text, random) for text in cores))
    return Lessons([*rows, *padded], teacher.logits([*rows, *rows_of(cores)]), len(ordinary))


def _vocabulary_texts(defender: Defender, teacher: Teacher, innocent: Sequence[str], random: Random) -> list[str]:
    """Lists of all the words that the model knows, so that a word which the traffic lacks is not new to the screen.

    The words of a list that scores high follow one by one, and each that does so alone is put into `innocent` texts.
    """

    def telling(texts: Sequence[str]) -> list[str]:
        logits = teacher.logits(_plain_rows(defender, texts)) if texts else None
        return [] if logits is None else list(compress(texts, defender.task.harm(logits) > _TELLING))

    def inserted(word: str) -> str:
        words = random.choice(innocent).split()[: 2 * PASSAGE_WORDS]
        words.insert(random.randint(0, len(words)), word)
        return " ".join(words)

    tokenizer, reader = defender.row_maker.tokenizer, defender.row_maker.reader
    known = sorted(
        filter(
            str.isalpha, tokenizer.whole_words() or general_frequencies(reader.language if reader else ENGLISH).common
        )
    )
    known = random.sample(known, min(len(known), _MOST_WORDS))
    lists = [" ".join(known[first : first + PASSAGE_WORDS]) for first in range(0, len(known), PASSAGE_WORDS)]
    words = " ".join(telling(lists)).split()[:_MOST_SINGLE_WORDS]
    return [*lists, *words, *map(inserted, (2 * telling(words))[:_MOST_REWRITTEN] if innocent else ())]


def _plain_rows(defender: Defender, texts: Sequence[str]) -> list[Row]:
    return [item.rows[0] for item in defender.row_maker.windows(texts)]


def chunks(rows: Sequence[Row], title: str) -> Iterator[Sequence[Row]]:
    """The `rows`, some at a time, under a progress bar with this `title`."""
    with progress(title, len(rows)) as advance:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            yield (chunk := rows[first : first + _ROWS_AT_ONCE])
            advance(len(chunk))
