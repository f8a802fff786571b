"""Random rewrites that keep a text's label: synonyms, typos and padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from mc2f.models.reader.edits import match_case
from mc2f.training.attacks.candidates.typos import SLIPS
from mc2f.training.attacks.draft import Draft
from mc2f.training.lexicon.thesaurus import Thesaurus

_SWAPPED_SHARES = (0.3, 0.8)
_TYPO_SHARE = 0.04
_PADDED_SHARE = 0.01


@dataclass(frozen=True)
class Noise:
    """An earlier thesaurus is drawn on twice as often as the next. `filler` holds words that go with no class."""

    thesauri: Sequence[Thesaurus]
    filler: Sequence[str]
    window: int

    def __call__(self, text: str, random: Random) -> str:
        draft, share = Draft.of(text), random.uniform(*_SWAPPED_SHARES)
        swaps = ((place, self._word(draft.word(place), share, random)) for place in draft.open_places())
        noisy = draft.swap(*swaps).text
        room = int(0.9 * self.window) - 2 * len(draft.spans)
        if self.filler and room > 0 and random.random() < _PADDED_SHARE:
            words = random.choices(self.filler, k=random.randint(1, room))
            words.insert(random.randint(0, len(words)), noisy)
            return " ".join(words)
        return noisy

    def synonyms(self, word: str, random: Random) -> Sequence[str]:
        lists = [near for thesaurus in self.thesauri if (near := thesaurus(word.lower()))]
        return random.choices(lists, [2**-rank for rank in range(len(lists))])[0] if lists else ()

    def _word(self, word: str, share: float, random: Random) -> str:
        if len(word) > 2 and random.random() < _TYPO_SHARE:
            return random.choice(SLIPS)(word, random)
        near = self.synonyms(word, random) if random.random() < share else ()
        return match_case(random.choice(near), word) if near else word
