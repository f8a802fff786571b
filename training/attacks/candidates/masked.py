"""Candidates from a masked language model, which is loaded when it is first needed."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random
from typing import Any

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from mc2f.models.classifier.hub import loading
from mc2f.models.reader.edits import match_case
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.search_space import Candidates
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.stop_words import is_stop

_CONTEXT_WORDS = 30
_MOST_GUESSES = 50


@dataclass(frozen=True)
class MaskedWords:
    """A masked language model's guesses at a word, without stop words and the word's antonyms."""

    source: str
    device: str

    def __call__(self, limit: int) -> Candidates:
        def candidates(draft: Draft, place: int, random: Random) -> list[str]:
            word, (start, end) = draft.word(place), draft.spans[place]
            first, last = draft.around(place, _CONTEXT_WORDS)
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
