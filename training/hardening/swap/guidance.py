"""Rewrites that go for the classifier's present weak spots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from mc2f.models.reader.normalisation import plain_form, prepare
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.gradients import Margin, Question, WhiteBox
from mc2f.training.data.pair_attack import label_to_lose
from mc2f.training.data.splits import Labelled
from mc2f.training.hardening.swap.noise import Noise

_GUIDED_SHARE = 0.5
_CHANGED_SHARES = (0.1, 0.3)
_JOINED_SHARE = 0.05
_MOST_JOINED = 5
_CANDIDATES = 12  # of a word's synonyms; the worst of them all is too often one that changes the meaning


@dataclass(frozen=True)
class Guidance:
    """Half of the texts get the swaps that one gradient says will hurt most, and the others get random noise.

    A few are joined to others with the same labels instead, so that length alone speaks for no label.
    """

    noise: Noise
    box: WhiteBox

    def __call__(self, examples: Sequence[Labelled], random: Random) -> list[str]:
        guided = {
            index: Draft.of(plain_form(prepare(text).text))
            for index, (text, labels) in enumerate(examples)
            if random.random() < _GUIDED_SHARE and labels
        }
        questions = [
            Question(draft.text, label_to_lose(examples[index].labels, random), gradient=True)
            for index, draft in guided.items()
        ]
        margins = dict(zip(guided, self.box.answer(questions), strict=True))
        return [
            self._worst(guided[index], margins[index], random)
            if index in guided
            else self._unguided(index, examples, random)
            for index in range(len(examples))
        ]

    def _unguided(self, index: int, examples: Sequence[Labelled], random: Random) -> str:
        text, labels = examples[index]
        alike = [other.text for other in examples if other.labels == labels and other.text != text]
        if alike and random.random() < _JOINED_SHARE / (1 - _GUIDED_SHARE):
            return " ".join([text, *random.sample(alike, min(len(alike), random.randint(1, _MOST_JOINED)))])
        return self.noise(text, random)

    def _worst(self, draft: Draft, margin: Margin, random: Random) -> str:
        options = {}
        for place in draft.open_places():
            if near := self.noise.synonyms(draft.word(place), random):
                options[place] = random.sample(near, min(len(near), _CANDIDATES))
        swaps: dict[int, str] = {}
        for place, word in self.box.rank(draft, margin, options):
            swaps.setdefault(place, word)
        return draft.swap(*list(swaps.items())[: math.ceil(random.uniform(*_CHANGED_SHARES) * len(draft.spans))]).text
