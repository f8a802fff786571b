"""The language models that some attacks use. Each is loaded when it is first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random
from typing import Any

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from mc2f.models.classifier.hub import loading
from mc2f.models.classifier.network import POOLED
from mc2f.models.classifier.pretrained import load_encoder
from mc2f.models.runtimes import Backend, EncoderRuntime, Weights, open_runtime
from mc2f.models.text.reader.edits import match_case
from mc2f.models.text.rows import RowMaker
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.searches import Candidates, Constraint
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop

_CONTEXT_WORDS = 15
_MOST_GUESSES = 50


@dataclass(frozen=True)
class MaskedWords:
    """A masked language model's guesses at a word, without stop words and the word's antonyms."""

    source: str
    device: str

    def __call__(self, limit: int) -> Candidates:
        def candidates(draft: Draft, place: int, random: Random) -> list[str]:
            word, (start, end) = draft.word(place), draft.spans[place]
            first, last = draft.around(place, 2 * _CONTEXT_WORDS)
            guesses = self._guesses(draft.original[first:start], draft.original[end:last])[:limit]
            barred = {word.lower(), *wordnet.antonyms(word.lower())}
            return [match_case(guess, word) for guess in guesses if guess not in barred and not is_stop(guess)]

        return candidates

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        with loading(self.source):
            model = AutoModelForMaskedLM.from_pretrained(self.source, trust_remote_code=False)
            return AutoTokenizer.from_pretrained(self.source, trust_remote_code=False), model.to(self.device).eval()

    @lru_cache(maxsize=16384)  # noqa: B019 (one instance lives as long as the process)
    def _guesses(self, before: str, after: str) -> list[str]:
        tokenizer, model = self._model
        reach = min(tokenizer.model_max_length, 128) // 2 - 2
        left, right = tokenizer([before, after], add_special_tokens=False, split_special_tokens=True)["input_ids"]
        left = [tokenizer.cls_token_id, *left[-reach:]]
        ids = torch.tensor([[*left, tokenizer.mask_token_id, *right[:reach], tokenizer.sep_token_id]])
        with torch.no_grad():
            best = model(ids.to(self.device)).logits[0, len(left)].argsort(descending=True)[: 4 * _MOST_GUESSES]
        words = (tokenizer.decode([token]).strip().lower() for token in best.tolist())
        return [word for word in dict.fromkeys(words) if word.isalpha()][:_MOST_GUESSES]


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

    @lru_cache(maxsize=16384)  # noqa: B019 (as above)
    def _cosines(self, before: str, words: tuple[str, ...], after: str) -> list[float]:
        """Between the passage with the first word, and with each of the others."""
        row_maker, runtime = self._encoder
        vectors = runtime.encode([row_maker(before + word + after).rows[0] for word in words])[POOLED]
        return torch.cosine_similarity(vectors[1:], vectors[:1]).tolist()

    @cached_property
    def _encoder(self) -> tuple[RowMaker, EncoderRuntime]:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # the unused head is part of the name under which the graph is cached
            model = load_encoder(self.source, ("", ""))
        return model.row_maker, open_runtime(Weights.of(model.classifier, model.row_maker), self.backend)


def same_part_of_speech(moves: Sequence[Draft]) -> list[Draft]:
    """Out of context: a swap passes if the two words can be the same part of speech, or if either is unknown."""

    def passes(move: Draft) -> bool:
        place, word = move.swaps[-1]
        old, new = wordnet.parts_of_speech(move.word(place).lower()), wordnet.parts_of_speech(word.lower())
        return not (old and new and old.isdisjoint(new))

    return list(filter(passes, moves))
