"""Adversarial and friendly counterparts of training texts, from a greedy attack that spends few encoder passes.

One gradient ranks every (word, synonym) pair, real queries try the best few, and the best of those is kept.
"""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from mc2f.models.classifier.network import Classifier
from mc2f.models.text.normalisation import plain_form, prepare
from mc2f.models.text.rows import RowMaker
from mc2f.training.attacks.candidates.synonyms import Synonyms
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.gradients import Margin, Question, WhiteBox
from mc2f.training.attacks.lockstep import lockstep
from mc2f.training.lexicon import wordnet
from mc2f.training.lexicon.thesaurus import from_table

MAX_CHANGED = 0.15
_ROUNDS = 3
_TRIALS = 4
_SYNONYMS_A_WORD = 32
_TEXTS_AT_ONCE = {"cpu": 32, "cuda": 256}


@dataclass(frozen=True)
class Counterpart:
    """`text` fools the classifier, and `friendly` is one swap short of it (FADA, in the GAT paper).

    If the attack failed, `text` is None and `friendly` is as far as it got; if the example was wrong already, that is
    the example itself. `tokens` is the encoder's work, a backward pass counting double.
    """

    index: int
    text: str | None
    friendly: str
    tokens: int


def find_counterparts(
    classifier: Classifier,
    row_maker: RowMaker,
    examples: Sequence[tuple[str, int]],
    *,
    synonyms: Mapping[str, Sequence[str]] | None,
    seed: int,
) -> Iterator[Counterpart]:
    """One counterpart for each (text, class), in order and lazily. `synonyms` adds to WordNet's."""
    box = WhiteBox(classifier, row_maker.with_reader(None))
    candidates = Synonyms((from_table(synonyms or {}), wordnet.synonyms))
    size = _TEXTS_AT_ONCE.get(next(classifier.parameters()).device.type, _TEXTS_AT_ONCE["cpu"])
    for first in range(0, len(examples), size):
        attacks = [
            # In its plain form a text keeps its offsets through the tokenizer.
            _Attack(box, candidates, label, Random(f"{seed} {text}")).run(
                index, Draft.of(plain_form(prepare(text).text))
            )
            for index, (text, label) in enumerate(examples[first : first + size], first)
        ]
        yield from lockstep(attacks, box.answer)


@dataclass
class _Attack:
    box: WhiteBox
    candidates: Synonyms
    label: int
    random: Random
    tokens: int = 0

    def run(self, index: int, draft: Draft) -> Generator[list[Question], list[Margin], Counterpart]:
        options = self._options(draft)
        cap = min(draft.cap(MAX_CHANGED), len(options))
        tried: set[Swap] = set()
        ranked: list[Swap] | None = None
        for rounds_left in range(_ROUNDS, 0, -1):
            room = cap - len(draft.swaps)
            if not room:
                break
            if ranked is None:
                (margin,) = yield from self._ask([draft], gradient=True)
                if margin.wrong:
                    break
                ranked = self.box.rank(draft, margin, options)
            trials = _deal(draft, [swap for swap in ranked if swap not in tried], math.ceil(room / rounds_left))
            if not trials:
                break
            best, trial = max(zip((yield from self._ask(trials)), trials, strict=True), key=lambda pair: pair[0].value)
            if best.wrong:
                fooling = yield from self._shorten(trial, len(draft.swaps))
                return Counterpart(index, fooling.text, fooling.first(len(fooling.swaps) - 1).text, self.tokens)
            tried.update(each.swaps[len(draft.swaps)] for each in trials)
            if best.value > margin.value:
                draft, ranked = trial, None
                options = {place: words for place, words in options.items() if place not in dict(draft.swaps)}
        return Counterpart(index, None, draft.text, self.tokens)

    def _options(self, draft: Draft) -> dict[int, list[str]]:
        """A seeded sample of each word's synonyms, so that another seed gives other counterparts."""
        every = {place: self.candidates(draft, place, self.random) for place in draft.open_places()}
        return {
            place: self.random.sample(words, min(len(words), _SYNONYMS_A_WORD))
            for place, words in every.items()
            if words
        }

    def _shorten(self, fooling: Draft, safe: int) -> Generator[list[Question], list[Margin], Draft]:
        """Bisect for the swap at which the label turns, given that the first `safe` swaps leave it right."""
        while len(fooling.swaps) - safe > 1:
            middle = fooling.first((safe + len(fooling.swaps)) // 2)
            (margin,) = yield from self._ask([middle])
            fooling, safe = (middle, safe) if margin.wrong else (fooling, len(middle.swaps))
        return fooling

    def _ask(
        self, drafts: list[Draft], gradient: bool = False
    ) -> Generator[list[Question], list[Margin], list[Margin]]:
        margins = yield [Question(draft.text, self.label, gradient) for draft in drafts]
        self.tokens += sum(margin.tokens for margin in margins)
        return margins


def _deal(draft: Draft, ranked: list[Swap], stride: int) -> list[Draft]:
    """Deal the swaps in turn to a few trials, each of which takes `stride`: a long text needs several a round."""
    trials = []
    for hand in range(min(_TRIALS, len(ranked))):
        swaps: dict[int, str] = {}
        for place, word in ranked[hand::_TRIALS]:
            swaps.setdefault(place, word)
        trials.append(draft.swap(*list(swaps.items())[:stride]))
    return trials
