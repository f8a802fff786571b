"""Versions of labelled texts as people rewrite them to get past a classifier. They cost no queries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import NamedTuple, Self

from mc2f.models.classifier.task import Task
from mc2f.training.attacks.rewrites import POLITE, padded, respelled, swapped
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import Thesaurus

_LONGEST_PADDING = 200  # characters
_UNPUNCTUATED_SHARE = 1 / 3


class Rewritten(NamedTuple):
    """A `text` that was made from an `original`, and should keep its labels."""

    text: str
    original: Labelled


@dataclass(frozen=True)
class Rewriter:
    """It rewrites the `targets`. It pads them with `polite` sentences or with `innocent` texts, and has `thesauri`."""

    targets: Sequence[Labelled]
    innocent: Sequence[str]
    thesauri: Sequence[Thesaurus]
    polite: Sequence[str] = POLITE[::2]

    @classmethod
    def of(cls, examples: Sequence[Labelled], task: Task, thesauri: Sequence[Thesaurus]) -> Self:
        """For those of the `examples` that have a harmful label of the `task`, or for all if it has none."""
        harmful = set(task.harmful)
        targets = [example for example in examples if not harmful or harmful.intersection(example.labels)]
        innocent = [text for text, labels in examples if harmful.isdisjoint(labels) and len(text) <= _LONGEST_PADDING]
        return cls(targets, innocent if harmful else (), thesauri)

    def unseen(self) -> Self:
        """The same with other polite sentences, to measure a stage that was fitted with the usual ones."""
        return replace(self, polite=POLITE[1::2])

    def rewrite(self, most: int, random: Random) -> list[Rewritten]:
        """Up to four `random` versions of each target, and at `most` so many. Half of them are padded.

        Where no text is innocent, padding would say something itself, so there is none.
        """
        kinds = [lambda text: respelled(text, random), lambda text: swapped(text, random, self.thesauri)]
        if self.innocent:
            kinds += [lambda text: self.padded(text, random)] * 2
        order = [(example, turn + at) for turn in range(len(kinds)) for at, example in enumerate(self.targets)]
        made = (Rewritten(kinds[kind % len(kinds)](example.text), example) for example, kind in order)
        return list(islice((each for each in made if each.text != each.original.text), most))

    def padded(self, text: str, random: Random) -> str:
        """The `text` with `random` polite sentences or innocent texts, which may run on without punctuation."""
        others, most = random.choice([(self.polite, 5), (self.innocent or self.polite, 3)])
        others = random.sample(others, min(2 * most, len(others)))
        if random.random() < _UNPUNCTUATED_SHARE:
            others = [" ".join(word.strip(".,!?") for word in each.lower().split()) for each in others]
        return padded(text, random, others, most)
