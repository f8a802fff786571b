"""The rewrites that the default recipe trains on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from mc2f.models.reader.edits import match_case
from mc2f.training.attacks.candidates.typos import SLIPS
from mc2f.training.attacks.candidates.word_swaps import Sampled
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import Rules, blind_tries
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.attacks.pairs import attackable
from mc2f.training.attacks.search_space import Attack, Knowledge
from mc2f.training.attacks.searches.hotflip import HotFlip
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import Thesaurus

_SWAPPED_SHARES = (0.3, 0.8)
_TYPO_SHARE = 0.04
_PADDED_SHARE = 0.01
_ATTACKED_SHARE = 0.5
_CHANGED_SHARES = (0.1, 0.3)
_CANDIDATES = 12  # of a word's synonyms; the worst of them all is too often one that changes the meaning
_JOINED_SHARE = 0.05
_MOST_JOINED = 5


@dataclass(frozen=True)
class Noise:
    """Random synonyms, typos and padding. `filler` holds words that go with no class.

    Each of the `thesauri` is drawn on twice as often as the next.
    """

    thesauri: Sequence[Thesaurus]
    filler: Sequence[str]
    window: int

    def __call__(self, text: str, random: Random) -> str:
        draft, share = Draft.of(text), random.uniform(*_SWAPPED_SHARES)
        swaps = ((place, self._word(draft, place, share, random)) for place in draft.open_places())
        noisy = draft.swap(*swaps).text
        room = int(0.9 * self.window) - 2 * len(draft.spans)
        if self.filler and room > 0 and random.random() < _PADDED_SHARE:
            words = random.choices(self.filler, k=random.randint(1, room))
            words.insert(random.randint(0, len(words)), noisy)
            return " ".join(words)
        return noisy

    def synonyms(self, draft: Draft, place: int, random: Random) -> list[str]:
        word = draft.word(place)
        lists = [near for thesaurus in self.thesauri if (near := thesaurus(word.lower()))]
        near = random.choices(lists, [2**-rank for rank in range(len(lists))])[0] if lists else ()
        return [match_case(other, word) for other in near]

    def _word(self, draft: Draft, place: int, share: float, random: Random) -> str:
        word = draft.word(place)
        if len(word) > 2 and random.random() < _TYPO_SHARE:
            return random.choice(SLIPS)(word, random)
        near = self.synonyms(draft, place, random) if random.random() < share else ()
        return random.choice(near) if near else word


@dataclass(frozen=True)
class Rewriter:
    """Half of the texts get the swaps that one gradient of the `box` says will hurt most, and the others get `noise`.

    A few are joined to others with the same labels instead, so that length alone speaks for no label.
    """

    noise: Noise
    box: WhiteBox

    def __call__(self, examples: Sequence[Labelled], random: Random) -> list[str]:
        chosen = {
            index: attackable(example, random)
            for index, example in enumerate(examples)
            if random.random() < _ATTACKED_SHARE and example.labels
        }
        attack = Attack(HotFlip(rounds=1, trials=1), [Sampled([self.noise.synonyms], _CANDIDATES)])
        rules = Rules(max(_CHANGED_SHARES), seed=random.getrandbits(32))
        tries = blind_tries(attack, list(chosen.values()), rules, Knowledge(rankers=self.box.rankers))
        attacked = {
            index: draft.first(math.ceil(random.uniform(*_CHANGED_SHARES) * len(draft.spans))).text
            for index, drafts in zip(chosen, tries, strict=True)
            for draft in drafts
        }
        return [attacked.get(index) or self._random(each, examples, random) for index, each in enumerate(examples)]

    def _random(self, example: Labelled, examples: Sequence[Labelled], random: Random) -> str:
        text, labels = example
        alike = [other.text for other in examples if other.labels == labels and other.text != text]
        if alike and random.random() < _JOINED_SHARE / (1 - _ATTACKED_SHARE):
            return " ".join([text, *random.sample(alike, min(len(alike), random.randint(1, _MOST_JOINED)))])
        return self.noise(text, random)
