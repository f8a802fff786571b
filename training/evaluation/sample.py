"""The texts that are attacked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from mc2f.common.errors import UserError
from mc2f.training.attacks.goals import NO_LABEL
from mc2f.training.data.splits import Example, Labelled, distinct, interleaved


@dataclass(frozen=True)
class Sample:
    """Distinct `texts` that have the classes in their overall shares, and the `places` of those that are attacked.

    Each of the `examples` is one of those texts with the label that it should lose.
    """

    texts: list[Labelled]
    examples: list[Example]
    places: list[int]

    @classmethod
    def draw(cls, texts: Sequence[Labelled], limit: int | None, victims: Collection[int], seed: int) -> Self:
        """A sample of the `texts` that holds `limit` with a label among the `victims`.

        Of a text's several labels, `seed` picks one, so that no text counts twice in an interval.
        """
        truth, random = dict(distinct(texts)), Random(seed)

        def choose(labels: tuple[int, ...]) -> int:
            return random.choice([label for label in labels if label in victims] or labels or [NO_LABEL])

        examples = interleaved([Example(text, choose(labels)) for text, labels in truth.items()], seed)
        places = [place for place, (_, label) in enumerate(examples) if label in victims]
        if not places:
            raise UserError("the data hold no text of the class to attack; check --attack-class")
        return cls([Labelled(text, truth[text]) for text, _ in examples], examples, places).first(limit or len(places))

    def first(self, count: int) -> Self:
        """The part of this sample that holds its first `count` attacked texts."""
        size = self.places[count] if len(self.places) > count else len(self.texts)
        return type(self)(self.texts[:size], self.examples[:size], self.places[:count])

    @property
    def attacked(self) -> list[Example]:
        return [self.examples[place] for place in self.places]
