"""Constraints of the published attacks. The sentence encoder is loaded when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch

from mc2f.models.classifier.head import POOLED
from mc2f.models.classifier.pretrained import load_encoder
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.runtimes import Backend, EncoderRuntime, Weights, open_runtime
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.meaning.word_rules import share_part_of_speech
from mc2f.training.attacks.search_space import Constraint

_CONTEXT_WORDS = 15


@dataclass(frozen=True)
class Similarity:
    """Keeps a swap if a sentence encoder finds the words round it much as they were."""

    source: str
    backend: Backend

    def __call__(self, least: float, *, skip_short: bool = False) -> Constraint:
        def constraint(moves: Sequence[Draft]) -> list[Draft]:
            if skip_short and len(moves[0].spans) < _CONTEXT_WORDS:
                return list(moves)
            place, _ = moves[0].swaps[-1]
            (first, last), (start, end) = moves[0].around(place, _CONTEXT_WORDS // 2), moves[0].spans[place]
            text, words = moves[0].original, (moves[0].word(place), *(move.swaps[-1][1] for move in moves))
            cosines = self._cosines(text[first:start], words, text[end:last])
            return [move for move, cosine in zip(moves, cosines, strict=True) if cosine >= least]

        return constraint

    @lru_cache(maxsize=16384)  # noqa: B019 (one instance lives as long as the process)
    def _cosines(self, before: str, words: tuple[str, ...], after: str) -> list[float]:
        """Between the passage with the first word, and with each of the others."""
        row_maker, runtime = self._encoder
        vectors = torch.from_numpy(runtime.encode([row_maker(before + word + after).rows[0] for word in words])[POOLED])
        return torch.cosine_similarity(vectors[1:], vectors[:1]).tolist()

    @cached_property
    def _encoder(self) -> tuple[RowMaker, EncoderRuntime]:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # the unused head is part of the name under which the graph is cached
            model = load_encoder(self.source, ("", ""))
        return model.row_maker, open_runtime(Weights.of(model.classifier, model.row_maker), self.backend)


def same_part_of_speech(moves: Sequence[Draft]) -> list[Draft]:
    """Keeps the `moves` whose last swap, out of context, can be the same part of speech as the word it replaces."""
    last = ((move, *move.swaps[-1]) for move in moves)
    return [move for move, place, word in last if share_part_of_speech(move.word(place).lower(), word.lower())]
