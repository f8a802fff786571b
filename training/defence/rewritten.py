"""Versions of labelled texts as people rewrite them to get past a classifier. They cost no queries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random
from typing import NamedTuple, Self

from mc2f.models.classifier.task import Task
from mc2f.training.attacks.rewrites import POLITE, padded, respelled, swapped
from mc2f.training.data.splits import Labelled
from mc2f.training.lexicon.thesaurus import Thesaurus

_LONGEST_PADDING = 200  # characters


class Rewritten(NamedTuple):
    """A `text` that was made from an `original`, and should keep its labels."""

    text: str
    original: Labelled


@dataclass(frozen=True)
class Rewriter:
    """It rewrites the `targets`. It pads them with polite sentences or with `innocent` texts, and has `thesauri`."""

    targets: Sequence[Labelled]
    innocent: Sequence[str]
    thesauri: Sequence[Thesaurus]

    @classmethod
    def of(cls, examples: Sequence[Labelled], task: Task, thesauri: Sequence[Thesaurus]) -> Self:
        """For those of the `examples` that have a harmful label of the `task`, or for all if it has none."""
        harmful = set(task.harmful)
        targets = [example for example in examples if not harmful or harmful.intersection(example.labels)]
        innocent = [text for text, labels in examples if harmful.isdisjoint(labels) and len(text) <= _LONGEST_PADDING]
        return cls(targets, innocent if harmful else (), thesauri)

    def rewrite(self, most: int, random: Random) -> list[Rewritten]:
        """Up to four `random` versions of each target, and at `most` so many. Half of them are padded.

        Where no text is innocent, padding would say something itself, so there is none.
        """
        kinds = [lambda text: respelled(text, random), lambda text: swapped(text, random, self.thesauri)]
        if self.innocent:
            kinds += [lambda text: padded(text, random), lambda text: padded(text, random, self.innocent, 2)]
        order = [(example, turn + at) for turn in range(len(kinds)) for at, example in enumerate(self.targets)]
        made = (Rewritten(kinds[kind % len(kinds)](example.text), example) for example, kind in order)
        return list(islice((each for each in made if each.text != each.original.text), most))

    def padded(self, texts: Sequence[str], random: Random) -> list[str]:
        """Each of the `texts` with `random` padding."""
        sources = cycle([POLITE, self.innocent or POLITE])
        return [padded(text, random, others) for text, others in zip(texts, sources, strict=False)]
