"""Pairs of a text and its attacked version, made by a cheap form of HotFlip, resumably and within a budget."""

import json
import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from random import Random

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.outputs import write_whole
from mc2f.common.progress import progress, say
from mc2f.models.classifier.network import Classifier
from mc2f.models.classifier.pretrained import Pretrained
from mc2f.models.classifier.rows import RowMaker
from mc2f.models.detection.signals import FEWEST_ATTACKS
from mc2f.models.reader.normalisation import plain_form, prepare
from mc2f.training.attacks import goals
from mc2f.training.attacks.candidates.typos import SLIPS, Typos
from mc2f.training.attacks.candidates.word_swaps import Sampled, Synonyms
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.driver import Result, Rules, Target, lockstep, run_attack
from mc2f.training.attacks.gradients import WhiteBox
from mc2f.training.attacks.search_space import Attack, Candidates, Knowledge
from mc2f.training.attacks.searches.hotflip import HotFlip
from mc2f.training.data.splits import Example, Labelled, in_turns
from mc2f.training.lexicon.thesaurus import Thesaurus, thesauri_with

_TEXTS_AT_ONCE = {"cpu": 32, "cuda": 256}
_REPLACEMENTS_A_WORD = 32  # a seeded sample, so that another seed gives other pairs
_PASSES_A_GRADIENT = 3


@dataclass(frozen=True)
class Pair:
    """The `adversarial` text fools the classifier, and the `friendly` one is a swap short of it (FADA, in GAT).

    If the attack failed, `adversarial` is None and `friendly` is as far as it got; if the `original` was wrong already,
    that is the original itself. `tokens` is about what the encoder read, a backward pass counting double.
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


def attackable(example: Labelled, random: Random) -> Example:
    """An `example` in the form that keeps its offsets through the tokenizer, with a `random` label of its to lose."""
    return Example(plain_form(prepare(example.text).text), random.choice(example.labels))


@dataclass(frozen=True)
class PairAttack:
    """Ranks swaps by a `classifier`'s gradient, and tries them on a `target`. `synonyms` adds to WordNet's.

    Without a `target`, the classifier answers, with no reader in front of it. If `only` is given, no other thesaurus is
    drawn on.
    """

    classifier: Classifier
    row_maker: RowMaker
    synonyms: Mapping[str, Sequence[str]] | None
    seed: int
    strength: Strength = Strength()
    target: Target | None = None
    only: Thesaurus | None = None

    def __call__(self, examples: Sequence[Labelled]) -> list[Pair]:
        """A pair for each of the `examples`, which must have a label to lose."""
        results = zip(examples, self._run(examples), strict=True)
        return lockstep([self._pair(example.text, *found) for example, found in results], self._target.ask)

    def withstood(self, examples: Sequence[Labelled]) -> list[bool]:
        """Whether each of the `examples` keeps its label under the attack."""
        return [result.status == "survived" for _, result in self._run(examples)]

    @property
    def device(self) -> str:
        return next(self.classifier.parameters()).device.type

    @property
    def _box(self) -> WhiteBox:
        return WhiteBox(self.classifier, self.row_maker.with_reader(None))

    @property
    def _target(self) -> Target:
        return self.target or self._box

    def _run(self, examples: Sequence[Labelled]) -> list[tuple[Example, Result]]:
        strength, synonyms = self.strength, Synonyms((self.only,) if self.only else thesauri_with(self.synonyms))
        sources: list[Candidates] = [synonyms, Typos(SLIPS)] if strength.typos else [synonyms]
        attack = Attack(HotFlip(strength.rounds, strength.reranks), [Sampled(sources, _REPLACEMENTS_A_WORD)])
        texts = [attackable(example, Random(f"{self.seed} {example.text}")) for example in examples]
        rules, knowledge = Rules(strength.share, seed=self.seed), Knowledge(rankers=self._box.rankers)
        results = run_attack(attack, goals.wrong, texts, self._target, rules, knowledge=knowledge)
        return list(zip(texts, results, strict=True))

    def _pair(self, original: str, example: Example, result: Result) -> Generator[list[str], list[goals.Reply], Pair]:
        """The last round may have made several swaps, so a bisection finds the one at which the label turns."""
        draft, safe = Draft.of(example.text).swap(*result.swaps), len(result.closest)
        passes = result.queries + _PASSES_A_GRADIENT * result.gradients
        while len(draft.swaps) - safe > 1:
            middle, passes = draft.first((safe + len(draft.swaps)) // 2), passes + 1
            (reply,) = yield [middle.text]
            draft, safe = (middle, safe) if reply.is_wrong(example.label) else (draft, len(middle.swaps))
        tokens = passes * self.row_maker.windows([example.text])[0].cost
        if result.status == "fooled":
            return Pair(original, draft.text, draft.first(len(draft.swaps) - 1).text, tokens)
        return Pair(original, None, draft.swap(*result.closest).text, tokens)


_HARDER = {
    "with up to 40% of the words swapped": Strength(share=0.4, reranks=False),
    "with up to 70% of the words swapped or misspelled": Strength(share=0.7, typos=True, reranks=False),
}
_TOKENS_FOR_HARDER = {"cpu": 30_000, "cuda": 2_000_000}


@dataclass(frozen=True)
class Budget:
    """An attack stops after so many `successes`, or once the encoder has read so many `tokens`."""

    successes: float = math.inf
    tokens: float = math.inf


UNLIMITED = Budget()


def successes(pairs: Sequence[Pair]) -> int:
    """In how many of the `pairs` the attack fooled the classifier."""
    return sum(pair.adversarial is not None for pair in pairs)


def make_pairs(
    attack: PairAttack, examples: Sequence[Labelled], title: str, checkpoints: Checkpoints, budget: Budget = UNLIMITED
) -> list[Pair]:
    """Run the `attack` on the `examples` that have a label to lose, in order, until they or the `budget` run out.

    `title` names the progress bar, and the state among the `checkpoints`.
    """
    examples = [example for example in examples if example.labels]
    if not (examples and budget.successes):
        return []
    pairs = [Pair(*saved) for saved in checkpoints.load(title) or []]

    def percent() -> int:
        spent = sum(pair.tokens for pair in pairs) / budget.tokens
        return min(100, int(100 * max(successes(pairs) / budget.successes, spent, len(pairs) / len(examples))))

    with progress(title, 100, done=percent()) as advance:
        while (before := percent()) < 100:
            pairs += attack(examples[len(pairs) : len(pairs) + _TEXTS_AT_ONCE[attack.device]])
            while successes(pairs[:-1]) >= budget.successes:
                pairs.pop()
            if checkpoints.due or percent() == 100:
                checkpoints.save(title, list(map(astuple, pairs)))
            advance(percent() - before)
    return pairs


def add_harder_pairs(
    pairs: Sequence[Pair], attack: PairAttack, target: Target, examples: Sequence[Labelled], checkpoints: Checkpoints
) -> list[Pair]:
    """The `pairs`, and if too few succeeded for the probe, those that harder forms of the `attack` make.

    These query the `target`, and try the `examples` that have withstood so far, each class in turn.
    """
    pairs = list(pairs)
    for description, strength in _HARDER.items():
        fooled = {pair.original for pair in pairs if pair.adversarial}
        left = in_turns([example for example in examples if example.labels and example.text not in fooled])
        if len(fooled) >= FEWEST_ATTACKS or not left:
            break
        say(f"Only {len(fooled)} attacks succeeded; trying again {description}.")
        budget = Budget(2 * FEWEST_ATTACKS, _TOKENS_FOR_HARDER[attack.device])
        harder = replace(attack, strength=strength, target=target)
        pairs += make_pairs(harder, left, "Attacking harder", checkpoints.within(f"share {strength.share}"), budget)
    return pairs


def export_pairs(path: Path, examples: Sequence[Labelled], attacked: Mapping[str, str], model: Pretrained) -> None:
    """Write to `path` each of the `examples` that has an `attacked` version, with the `model`'s names of its labels."""
    lines = []
    for text, labels in examples:
        names = [model.labels[label] for label in labels]
        truth = {"label": names[0]} if model.classifier.task.exclusive else {"labels": names}
        if attacked.get(text, text) != text:
            lines.append(json.dumps({"text": attacked[text], **truth, "original": text}) + "\n")
    write_whole(path, "".join(lines))
