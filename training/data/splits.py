"""Training, validation and calibration texts: free of repeats, disjoint, and alike in their classes."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import NamedTuple, TypeVar

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.detection.detector import check_calibration_size, texts_needed
from mc2f.models.reader.normalisation import identity

FEWEST_TRAINING_TEXTS = 40


class Example(NamedTuple):
    """A text with one class by its number, such as the one that an attack tries to take away."""

    text: str
    label: int


class Labelled(NamedTuple):
    """A text with the sorted numbers of all its labels, for any task."""

    text: str
    labels: tuple[int, ...]


Either = TypeVar("Either", Example, Labelled)


@dataclass(frozen=True)
class Splits:
    """The `corrections` are among the `training` texts too.

    If validation and calibration texts were both cut from the data, `spare` holds the latter with their labels.
    """

    training: list[Labelled]
    validation: list[Labelled]
    calibration: list[str]
    corrections: Sequence[Labelled] = ()
    spare: Sequence[Labelled] = ()

    @property
    def held_out(self) -> list[Labelled]:
        """The labelled texts that can measure a classifier. Only the `validation` ones can measure the detector."""
        return [*self.validation, *self.spare]


def make_splits(
    examples: Sequence[Labelled],
    validation: Sequence[Labelled] | None,
    calibration: Sequence[str] | None,
    *,
    fpr: float,
    seed: int,
    corrections: Sequence[Labelled] = (),
) -> Splits:
    """Cut from `examples` whichever of `validation` and `calibration` is not given, with enough texts for `fpr`.

    A text in a given part is not trained on, unless it is one of the `corrections`. Those are always trained on, never
    held out, and take the place of all other copies of their texts.
    """
    if corrected := {identity(text): labels for text, labels in corrections}:
        overruled = sum(corrected.get(identity(text), labels) != labels for text, labels in examples)
        say(f"{len(corrected)} corrections are trained on and never held out; they overrule {overruled} older labels.")
        examples = [example for example in examples if identity(example.text) not in corrected]
        validation = validation and [example for example in validation if identity(example.text) not in corrected]
        calibration = calibration and [text for text in calibration if identity(text) not in corrected]
    pool = _pool(examples, [*(calibration or ()), *(text for text, _ in validation or ())], seed)
    total = len(pool)
    # Too few calibration texts miss the rate (200 land outside 3-7% one time in five), so small files give more.
    to_calibrate = max(min(total // 10, 2000), min(total // 6, 500), texts_needed(fpr)) if calibration is None else 0
    to_validate = max(min(total // 20, 1000), min(total // 15, 100)) if validation is None else 0
    held_out = to_calibrate + to_validate
    if total < held_out or total - held_out + len(corrections) < FEWEST_TRAINING_TEXTS:
        raise UserError(
            f"{total} distinct texts{' beside the corrections' if corrections else ''} are too few: training needs "
            f"{FEWEST_TRAINING_TEXTS} beside the {held_out} that are held out for a false-positive rate of {fpr:g}; "
            f"give more texts or {'use `mc2f correct`' if corrections else 'raise --fpr'}"
        )
    spare = pool[:to_calibrate] if validation is None else []
    if calibration is None:
        calibration = [example.text for example in pool[:to_calibrate]]
    validation = distinct(validation or pool[to_calibrate:held_out])
    splits = Splits([*pool[held_out:], *corrections], validation, distinct_texts(calibration), corrections, spare)
    check_calibration_size(len(splits.calibration), fpr)
    return splits


def _pool(examples: Sequence[Labelled], held_out: Sequence[str], seed: int) -> list[Labelled]:
    """The distinct examples that are not held out, shuffled. It tells the user what it leaves out."""
    given, unique = set(map(identity, held_out)), {identity(example.text): example for example in distinct(examples)}
    pool = interleaved([example for key, example in unique.items() if key not in given], seed)
    if len(pool) < len(examples):
        say(
            f"Left out of training: {len(examples) - len(unique)} repeated texts, "
            f"and {len(unique) - len(pool)} that are also held out."
        )
    if disputed := sum(unique[identity(text)].labels != labels for text, labels in examples):
        say(
            f"warning: {disputed} of the repeats have another label than the copy that is kept. The commonest label "
            "wins, and then the first; remove the wrong rows, or give the right label with `mc2f review`."
        )
    return pool


def distinct(examples: Iterable[Either]) -> list[Either]:
    """One copy of each text of the `examples`, with the label that most of its copies have."""
    copies: dict[int, list[Either]] = defaultdict(list)
    for example in examples:
        copies[identity(example.text)].append(example)
    return [
        type(group[0])(group[0].text, Counter(label for _, label in group).most_common(1)[0][0])
        for group in copies.values()
    ]


def distinct_texts(texts: Iterable[str]) -> list[str]:
    """The first copy of each of the `texts`."""
    return [example.text for example in distinct(Example(text, 0) for text in texts)]


def interleaved(examples: Sequence[Either], seed: int) -> list[Either]:
    """A shuffle of the `examples` in which every stretch has the classes in their shares, and the end has them all."""
    shuffled = random.Random(seed).sample(examples, len(examples))
    totals, seen = Counter(label for _, label in shuffled), Counter[object]()
    places = []
    for _, label in shuffled:
        seen[label] += 1
        places.append(seen[label] / totals[label])
    return [shuffled[index] for index in sorted(range(len(shuffled)), key=places.__getitem__)]


def in_turns(examples: Sequence[Labelled]) -> list[Labelled]:
    """The `examples`, one of each class in turn, so that a rare class comes early."""
    classes = defaultdict(list)
    for example in examples:
        classes[example.labels].append(example)
    return [example for turn in zip_longest(*classes.values()) for example in turn if example]


def first_within(examples: Sequence[Labelled], words: int, fewest: int) -> list[Labelled]:
    """The first `examples` that hold at most so many `words` together, but no fewer than the `fewest`."""
    fitting = sum(total <= words for total in accumulate(len(text.split()) for text, _ in examples))
    return list(examples[: max(fitting, fewest)])
