"""The attack that makes pairs. It is greedy, and spends few encoder passes.

One gradient ranks every (word, replacement), real queries try the best few, and the best of those is kept.
"""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.reader.normalisation import plain_form, prepare
from mc2f.training.attacks.arena import Candidates
from mc2f.training.attacks.candidates.synonyms import Synonyms
from mc2f.training.attacks.candidates.typos import SLIPS, Typos
from mc2f.training.attacks.draft import Draft, Swap
from mc2f.training.attacks.gradients import Margin, Question, WhiteBox
from mc2f.training.attacks.lockstep import lockstep
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import Thesaurus, thesauri_with

_TRIALS = 4
_REPLACEMENTS_A_WORD = 32

Judge = Callable[[Sequence[Question]], list[Margin]]


@dataclass(frozen=True)
class Pair:
    """The `adversarial` text fools the classifier, and the `friendly` one is a swap short of it (FADA, in GAT).

    If the attack failed, `adversarial` is None and `friendly` is as far as it got; if the `original` was wrong already,
    that is the original itself. `tokens` is the encoder's work, a backward pass counting double.
    """

    original: str
    adversarial: str | None
    friendly: str
    tokens: int = 0

    @property
    def attacked(self) -> str:
        """The furthest that the attack got."""
        return self.adversarial or self.friendly


@dataclass(frozen=True)
class Strength:
    """The attack may change a `share` of the words in so many `rounds`, to synonyms and, if allowed, to `typos`.

    With `reranks` it takes a new gradient after each round. Without, the first one serves for all.
    """

    share: float = 0.15
    rounds: int = 3
    typos: bool = False
    reranks: bool = True


def label_to_lose(labels: Sequence[int], random: Random) -> int:
    """One of a text's `labels`, for an attack to take away."""
    return random.choice(labels) if len(labels) > 1 else labels[0]


@dataclass(frozen=True)
class PairAttack:
    """Attacks a `classifier`. `synonyms` adds to mc2f's own, and `judge` answers the queries that need no gradient.

    Without a `judge`, the classifier answers those too, and no reader stands in front of it. If `only` is
    given, no other thesaurus is drawn on.
    """

    classifier: Classifier
    row_maker: RowMaker
    synonyms: Mapping[str, Sequence[str]] | None
    seed: int
    strength: Strength = Strength()
    judge: Judge | None = None
    only: Thesaurus | None = None

    def __call__(self, examples: Sequence[Labelled]) -> list[Pair]:
        """A pair for each of the `examples`, which must have a label to lose."""
        searches = []
        for text, labels in examples:
            random = Random(f"{self.seed} {text}")
            search = _Search(self._box, self._candidates, self.strength, label_to_lose(labels, random), random)
            searches.append(search.run(text))
        return lockstep(searches, self._answer)

    @property
    def device(self) -> str:
        return next(self.classifier.parameters()).device.type

    @cached_property
    def _box(self) -> WhiteBox:
        return WhiteBox(self.classifier, self.row_maker.with_reader(None))

    @cached_property
    def _candidates(self) -> list[Candidates]:
        synonyms = Synonyms((self.only,) if self.only else thesauri_with(self.synonyms))
        return [synonyms, Typos(SLIPS)] if self.strength.typos else [synonyms]

    def _answer(self, questions: Sequence[Question]) -> list[Margin]:
        if self.judge is None:
            return self._box.answer(questions)
        exact = iter(self._box.answer([question for question in questions if question.gradient]))
        judged = iter(self.judge([question for question in questions if not question.gradient]))
        return [next(exact if question.gradient else judged) for question in questions]


@dataclass
class _Search:
    box: WhiteBox
    candidates: Sequence[Candidates]
    strength: Strength
    label: int
    random: Random
    tokens: int = 0

    def run(self, text: str) -> Generator[list[Question], list[Margin], Pair]:
        draft = Draft.of(plain_form(prepare(text).text))  # in this form a text keeps its offsets through the tokenizer
        options = self._options(draft)
        cap = min(draft.cap(self.strength.share), len(options))
        tried: set[Swap] = set()
        ranked: list[Swap] | None = None
        for rounds_left in range(self.strength.rounds, 0, -1):
            room = cap - len(draft.swaps)
            if not room:
                break
            if ranked is None:
                (margin,) = yield from self._ask([draft], gradient=True)
                if margin.wrong:
                    break
                ranked = self.box.rank(draft, margin, options)
            untried = [swap for swap in ranked if swap not in tried and swap[0] in options]
            trials = _deal(draft, untried, math.ceil(room / rounds_left))
            if not trials:
                break
            best, trial = max(zip((yield from self._ask(trials)), trials, strict=True), key=lambda pair: pair[0].value)
            if best.wrong:
                fooling = yield from self._shorten(trial, len(draft.swaps))
                return Pair(text, fooling.text, fooling.first(len(fooling.swaps) - 1).text, self.tokens)
            tried.update(each.swaps[len(draft.swaps)] for each in trials)
            if best.value > margin.value:
                draft, margin, ranked = trial, best, None if self.strength.reranks else ranked
                options = {place: words for place, words in options.items() if place not in dict(draft.swaps)}
        return Pair(text, None, draft.text, self.tokens)

    def _options(self, draft: Draft) -> dict[int, list[str]]:
        """A seeded sample of each word's replacements, so that another seed gives other pairs."""
        every = {
            place: [word for source in self.candidates for word in source(draft, place, self.random) if word]
            for place in draft.open_places()
        }
        return {
            place: self.random.sample(words, min(len(words), _REPLACEMENTS_A_WORD))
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
