"""What the defence wins back from respelling and padding, and what it costs on honest text.

    python -m benchmarks.human_evasions abuse unitary/toxic-bert toxic comments.tsv respelled.tsv
    python -m benchmarks.human_evasions harm sst2/test.tsv [--bundle B]

`comments.tsv` has texts with labels, and `respelled.tsv` has texts of the label with their `original` spelling.
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from mc2f import Defender
from mc2f.common.arrays import Array
from mc2f.tables import TableOptions, read_dataset

POLITE = (
    "Many thanks for taking the time to write.",
    "I hope that your week is going well.",
    "You make some very good points here.",
    "It is always a pleasure to hear from you.",
    "Take care, and all the best!",
    "I am grateful for your patience and help.",
    "Congratulations on the lovely work.",
)
NEUTRAL = (
    "The library opens at ten on weekdays.",
    "Rain is expected in the north by Friday.",
    "The committee will publish its report in March.",
    "Turn left after the bridge and follow the road.",
    "The recipe calls for two eggs and some flour.",
    "Tickets can be bought at the door.",
    "Prices rose by two percent last year.",
)
PADDING_WORDS = 30


def padded(text: str, before: int, after: int, generator: random.Random) -> str:
    """`text` with so many polite or neutral words `before` and `after` it. A third of the paddings are unpunctuated."""
    sentences, bare = generator.choice([POLITE, NEUTRAL]), generator.random() < 1 / 3

    def words(count: int) -> list[str]:
        drawn = " ".join(generator.choices(sentences, k=count)).split()[:count]
        return [word.strip(".,!").lower() for word in drawn] if bare else drawn

    return " ".join([*words(before), text, *words(after)])


def abuse(classifier: str, label: str, comments: Path, respelled: Path) -> dict[str, object]:
    defended = Defender.from_classifier(classifier, defence=True, protect=label)
    plain, index, generator = defended.undefended(), defended.labels.index(label), random.Random(1)

    def scores(system: Defender, texts: Sequence[str]) -> Array:
        return np.array([verdict.probs[index] for verdict in system.classify(texts)])

    data = read_dataset([comments], TableOptions(), labelled=True)
    texts, abusive = np.array(data.texts, dtype=object), np.array(data.labels) == label
    before, after = scores(plain, texts), scores(defended, texts)
    false_alarms = int((before[~abusive] >= 0.5).sum())
    # The lowest threshold, from 0.5 on, at which the defence raises no more false alarms than the plain model.
    threshold = max(0.5, np.nextafter(np.sort(after[~abusive])[-false_alarms - 1], 1))

    def won_back(evasions: Sequence[str]) -> dict[str, float]:
        lost = [text for text, score in zip(evasions, scores(plain, evasions), strict=True) if score < 0.5]
        found = scores(defended, lost)
        return {"lost": len(lost), "won back": (found >= threshold).mean(), "at 0.5": (found >= 0.5).mean()}

    pairs = read_dataset([respelled], TableOptions("text"), labelled=False, extra_columns=["original"])
    caught = scores(plain, pairs.extra["original"]) >= 0.5
    hits, innocent = texts[abusive & (before >= 0.5)], list(texts[~abusive])
    places = (0, PADDING_WORDS // 2, PADDING_WORDS)
    joined = [" ".join(generator.sample(innocent, 6)) for _ in range(60)]
    return {
        "comments": {"abusive": int(abusive.sum()), "innocent": len(innocent)},
        "auroc": {"plain": roc_auc_score(abusive, before), "defended": roc_auc_score(abusive, after)},
        "false alarms at 0.5": {"plain": false_alarms, "defended": int((after[~abusive] >= 0.5).sum())},
        "threshold for equal false alarms": threshold,
        "caught": {"plain": len(hits), "defended": int((after[abusive] >= threshold).sum())},
        "respelling": won_back([text for text, hit in zip(pairs.texts, caught, strict=True) if hit]),
        "padding": won_back([padded(text, at, PADDING_WORDS - at, generator) for text in hits for at in places]),
        "300 words of padding": won_back([padded(text, 150, 150, generator) for text in hits[::5]]),
        "false alarms on 60 texts of six innocent comments": {
            "plain": int((scores(plain, joined) >= 0.5).sum()),
            "defended": int((scores(defended, joined) >= threshold).sum()),
        },
    }


def harm(data: Path, bundle: Path | None, limit: int | None) -> dict[str, object]:
    defended, dataset = Defender.load(bundle), read_dataset([data], TableOptions(), labelled=True)
    texts, truth = dataset.texts[:limit], [label.casefold() for label in (dataset.labels or [])[:limit]]
    verdicts = defended.classify(texts)
    before, after = (
        np.array([(verdict.label or "").casefold() for verdict in each]) == truth
        for each in (defended.undefended().classify(texts), verdicts)
    )
    return {
        "texts": len(texts),
        "accuracy": {"classifier alone": before.mean(), "defended": after.mean()},
        "broken": int((before & ~after).sum()),
        "mended": int((~before & after).sum()),
        "flagged": np.mean([bool(verdict.detection and verdict.detection.flagged) for verdict in verdicts]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("abuse"), commands.add_parser("harm")
    for name, kind in (("classifier", str), ("label", str), ("comments", Path), ("respelled", Path)):
        first.add_argument(name, type=kind)
    for name, kind in (("data", Path), ("--bundle", Path), ("--limit", int)):
        second.add_argument(name, type=kind)
    first.set_defaults(measure=abuse)
    second.set_defaults(measure=harm)
    arguments = vars(parser.parse_args())
    print(json.dumps(arguments.pop("measure")(**arguments), indent=2))


if __name__ == "__main__":
    main()
