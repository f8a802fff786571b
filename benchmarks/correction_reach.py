"""How far corrections reach, and what else they change, by the number of texts to hold. See docs/measurements.md."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from mc2f.models.options import ModelSpec
from mc2f.tables import Dataset, TableOptions, read_dataset
from mc2f.training.correction.corrector import Original, correct
from mc2f.training.correction.texts import OtherTexts
from mc2f.training.data.corrections import Correction

_CORRECTIONS, _CHECKED = 30, 500


def near_copies(text: str, draw: random.Random) -> list[str]:
    """The `text` with a word left out, with a word replaced, and between two added words."""
    words = text.split()
    dropped, replaced = draw.sample(range(len(words)), 2)
    other = draw.choice(["really", "people", "thing", "today", "there"])
    copies = (
        [*words[:dropped], *words[dropped + 1 :]],
        [*words[:replaced], other, *words[replaced + 1 :]],
        ["hey", *words, "lol"],
    )
    return [" ".join(copy) for copy in copies]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="A table of texts that are labelled toxic or ok.")
    parser.add_argument("traffic", type=Path, help="Ordinary texts.")
    parser.add_argument("--held", type=int, nargs="+", default=[0, 100, 600])
    arguments, draw = parser.parse_args(), random.Random(1)

    original = Original.open(ModelSpec(classifier="unitary/toxic-bert"))
    data = read_dataset([arguments.labelled], TableOptions(), labelled=True)
    rows = zip(data.texts, data.labels or [], strict=True)
    toxic = [text for text, label in rows if label == "toxic" and 6 < len(text.split()) < 60][::-1]
    missed = [text for text in toxic if not original.defender.classify([text])[0].labels][:_CORRECTIONS]
    copies = [copy for text in missed for copy in near_copies(text, draw)]
    traffic = read_dataset([arguments.traffic], TableOptions(), labelled=False).texts
    traffic = draw.sample(traffic, _CHECKED + max(arguments.held))
    validation = Dataset([*copies, *traffic[:_CHECKED]], ["toxic"] * len(copies) + [""] * _CHECKED, [])

    for held in arguments.held:
        others, started = OtherTexts((), traffic[_CHECKED : _CHECKED + held], validation), time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            corrections = [Correction(text, ("toxic",)) for text in missed]
            account = correct(original, corrections, others, Path(folder), name="new", sources=[], label_map={})
            size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"{time.process_time() - started:.0f} s of CPU, {size / 1e6:.1f} MB", *account.describe(), sep="\n  ")
        print(f"  near copies that were wrong before: {sum(not before for before, _ in account.checks.right)}")


if __name__ == "__main__":
    main()
