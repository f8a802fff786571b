"""Training, validation and calibration texts: free of repeats, disjoint, and alike in their classes."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.detection.detector import check_calibration_size, texts_needed
from mc2f.models.text.normalisation import identity

FEWEST_TRAINING_TEXTS = 40


class Example(NamedTuple):
    text: str
    label: int


@dataclass(frozen=True)
class Splits:
    training: list[Example]
    validation: list[Example]
    calibration: list[str]


def make_splits(
    examples: Sequence[Example],
    validation: Sequence[Example] | None,
    calibration: Sequence[str] | None,
    *,
    fpr: float,
    seed: int,
) -> Splits:
    """Cut from `examples` whichever held-out parts are not given. A text in a given part is not trained on."""
    given = {identity(text) for text in [*(calibration or ()), *(example.text for example in validation or ())]}
    unique = distinct(examples)
    pool = interleaved([example for example in unique if identity(example.text) not in given], seed)
    if len(pool) < len(examples):
        say(
            f"Left out of training: {len(examples) - len(unique)} repeated texts, "
            f"and {len(unique) - len(pool)} that are also held out."
        )
    total = len(pool)
    # Too few calibration texts miss the rate (200 land outside 3-7% one time in five), so small files give more.
    to_calibrate = max(min(total // 10, 2000), min(total // 4, 500), texts_needed(fpr)) if calibration is None else 0
    to_validate = max(min(total // 20, 1000), min(total // 10, 100)) if validation is None else 0
    held_out = to_calibrate + to_validate
    if total - held_out < FEWEST_TRAINING_TEXTS:
        raise UserError(
            f"{total} distinct texts are too few: training needs {FEWEST_TRAINING_TEXTS} beside the {held_out} that "
            f"are held out for a false-positive rate of {fpr:g}; give more texts or raise --fpr"
        )
    if calibration is None:
        calibration = [example.text for example in pool[:to_calibrate]]
    splits = Splits(pool[held_out:], distinct(validation or pool[to_calibrate:held_out]), distinct_texts(calibration))
    check_calibration_size(len(splits.calibration), fpr)
    return splits


def distinct(examples: Iterable[Example]) -> list[Example]:
    """One copy of each text, with the label that most of its copies have."""
    copies: dict[int, list[Example]] = defaultdict(list)
    for example in examples:
        copies[identity(example.text)].append(example)
    return [
        Example(group[0].text, Counter(copy.label for copy in group).most_common(1)[0][0]) for group in copies.values()
    ]


def distinct_texts(texts: Iterable[str]) -> list[str]:
    return [example.text for example in distinct(Example(text, 0) for text in texts)]


def interleaved(examples: Sequence[Example], seed: int) -> list[Example]:
    """A shuffle in which every stretch has the classes in their overall shares, and the end has every class."""
    shuffled = random.Random(seed).sample(examples, len(examples))
    totals, seen = Counter(example.label for example in shuffled), Counter[int]()
    places = []
    for example in shuffled:
        seen[example.label] += 1
        places.append(seen[example.label] / totals[example.label])
    return [shuffled[index] for index in sorted(range(len(shuffled)), key=places.__getitem__)]
