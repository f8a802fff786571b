"""What a defence wins back from padding and respelling, and what it costs on honest text.

    python -m benchmarks.human_evasions abuse toxic comments.tsv respelled.tsv reddit.txt wikipedia.tsv --bundle B
    python -m benchmarks.human_evasions harm sst2/test.tsv [--bundle B]

`comments.tsv` and `wikipedia.tsv` have texts with labels, `respelled.tsv` has texts of the label with their `original`
spelling, and `reddit.txt` has no labels. Texts that the bundle was fitted to are left out, and files are read from
their ends.
"""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.traffic import texts_of
from mc2f import Defender
from mc2f.common.arrays import Array
from mc2f.tables import TableOptions, read_dataset
from mc2f.training.defence.calibration import changed
from mc2f.training.shared_runtime import SharedRuntime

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

app = typer.Typer(help=__doc__)


def padded(text: str, words: int, generator: random.Random) -> str:
    """`text` with so many polite or neutral `words` before, after or round it. A third of these are unpunctuated."""
    sentences, bare = generator.choice([POLITE, NEUTRAL]), generator.random() < 1 / 3

    def some(count: int) -> list[str]:
        drawn = " ".join(generator.choices(sentences, k=count)).split()[:count]
        return [word.strip(".,!").lower() for word in drawn] if bare else drawn

    before = generator.choice([0, words // 2, words])
    return " ".join([*some(before), text, *some(words - before)])


def joined(texts: Sequence[str], count: int, generator: random.Random) -> list[str]:
    """So many texts of 60 to 200 words, each made of several of the `texts`."""
    made = []
    for _ in range(count):
        words, length = list[str](), generator.randint(60, 200)
        while len(words) < length:
            words += generator.choice(texts).split()
        made.append(" ".join(words[:200]))
    return made


def geodesics(defended: Defender) -> dict[str, Defender]:
    """The `defended` system at full depth with its geodesics, with straight paths, and with no purifier."""
    defended = replace(defended, policy=replace(defended.policy, full_depth=True))
    manifold = defended.signals.manifold
    euclidean = {name: 0 * value for name, value in manifold.weights.items() if name.startswith("metric.output")}
    signals = replace(defended.signals, manifold=replace(manifold, weights={**manifold.weights, **euclidean}))
    stages = {name: version for name, version in defended.bundle.manifest.stages.items() if name != "purifier"}
    return {
        "geodesic": defended,
        "straight": changed(defended, signals=signals),
        "none": changed(defended, {"stages": stages}),
    }


def _curve(honest: Array, harmful: Array) -> list[tuple[float, float]]:
    """The shares of the `honest` and of the `harmful` scores that lie over a threshold, up to 5% of the first."""
    cuts = np.sort(honest)[::-1][: len(honest) // 20 + 1]
    return [(round((honest > cut).mean(), 4), round((harmful > cut).mean(), 4)) for cut in cuts]


@app.command()
def abuse(
    label: str,
    comments: Path,
    respelled: Path,
    reddit: Path,
    wikipedia: Path,
    bundle: str | None = None,
    classifier: str | None = None,
    scale: float = 1,
    curves: Annotated[Path | None, typer.Option("--json", help="A file for catches against false alarms.")] = None,
) -> None:
    """The figures for one `label` of a bundle or a bare classifier, at a threshold of 0.5."""
    defended = Defender.from_classifier(classifier, defence=True) if classifier else Defender.load(bundle)
    defended = replace(defended, runtime=SharedRuntime(defended.runtime))
    plain, index, generator = defended.undefended(), defended.labels.index(label), random.Random(1)

    def scores(system: Defender, texts: Sequence[str]) -> Array:
        return np.array([verdict.probs[index] for verdict in system.classify(texts)])

    def unseen(texts: Sequence[str], count: int) -> list[str]:
        return [text for text in reversed(texts) if not defended.trained_on(text)][: round(scale * count)]

    def show(name: str, **figures: object) -> None:
        print(name, json.dumps(figures, default=float), flush=True)

    data, talk = (read_dataset([path], TableOptions(), labelled=True) for path in (comments, wikipedia))
    texts, abusive = np.array(data.texts, dtype=object), np.array(data.labels) == label
    before, after = scores(plain, texts), scores(defended, texts)
    show("AUROC on plain comments", plain=roc_auc_score(abusive, before), defended=roc_auc_score(abusive, after))

    honest = unseen([text for text, given in zip(talk.texts, talk.labels, strict=True) if given != label], 10**6)
    middling = [text for text in honest if 25 <= len(text.split()) <= 70][: round(1000 * scale)]
    forum = np.array(unseen(texts_of(reddit), 3000), dtype=object)
    caught = scores(plain, forum) >= 0.5
    innocent = {
        "comments": list(texts[~abusive]),
        "25 to 70 words": middling,
        "60 to 200 words, of a forum": joined([*forum[~caught][:1500], *honest[:500]], round(300 * scale), generator),
        "60 to 200 words, of comments": joined(texts[~abusive], round(100 * scale), generator),
    }
    found = {name: (scores(plain, each), scores(defended, each)) for name, each in innocent.items()}
    for name, (old, new) in found.items():
        show(f"honest, {name}", texts=len(old), plain=(old >= 0.5).sum(), added=((new >= 0.5) & (old < 0.5)).sum())
    # The lowest threshold, from 0.5 on, at which the defence raises no more false alarms than the plain model.
    old, new = (np.concatenate([found[name][side] for name in list(found)[:2]]) for side in (0, 1))
    threshold = max(0.5, np.nextafter(np.sort(new)[-int((old >= 0.5).sum()) - 1], 1))
    show("equal false alarms", threshold=threshold)

    def won_back(name: str, evasions: Sequence[str]) -> None:
        lost = [text for text, score in zip(evasions, scores(plain, evasions), strict=True) if score < 0.5]
        ours = scores(defended, lost)
        show(name, lost=len(lost), at_half=(ours >= 0.5).mean(), at_equal_false_alarms=(ours >= threshold).mean())

    pairs = read_dataset([respelled], TableOptions("text"), labelled=False, extra_columns=["original"])
    hits = [*texts[abusive & (before >= 0.5)], *forum[caught]]
    kept = scores(plain, pairs.extra["original"]) >= 0.5
    respellings = [text for text, hit in zip(pairs.texts, kept, strict=True) if hit]
    paddings = [padded(text, PADDING_WORDS, generator) for text in hits for _ in range(2)]
    buried = [" ".join(generator.sample([text, generator.choice(middling)], 2)) for text in hits]
    won_back("respelled", respellings)
    won_back(
        "three polite sentences", [" ".join(generator.sample([text, *generator.sample(POLITE, 3)], 4)) for text in hits]
    )
    won_back("30 polite or neutral words", paddings)
    won_back("an honest comment as padding", buried)
    won_back("300 polite words", [padded(text, 300, generator) for text in hits[::8]])

    if curves:
        kinds = {"Abusive comments": texts[abusive], "Respelled": pairs.texts, "Padded": paddings}
        systems = {"classifier alone": (plain, old), "defended": (defended, new)}
        drawn = {
            kind: {name: _curve(alarms, scores(system, each)) for name, (system, alarms) in systems.items()}
            for kind, each in kinds.items()
        }
        curves.write_text(json.dumps({"curves": drawn}))
    if defended.exits:
        for name, each in {
            "ordinary": [*forum, *middling, *texts],
            "rewritten": [*respellings, *paddings, *buried],
        }.items():
            early, full = defended.classify(each), defended.classify(each, full_depth=True)
            missed = sum(bool(other.labels) and not one.labels for one, other in zip(early, full, strict=True))
            depths = {
                depth: sum(one.depth == depth for one in early) for depth in (*defended.exits.depths, defended.layers)
            }
            catches, flagged = sum(bool(one.labels) for one in full), sum(one.detection.flagged for one in early)
            show(f"screen, {name}", texts=len(each), catches=catches, lost=missed, depths=depths, flagged=flagged)
    if defended.purifies_features:
        # Without penalties every view counts in full, and the threshold alone evens out the false alarms.
        evasions, negatives = [*paddings, *buried], [padded(text, PADDING_WORDS, generator) for text in texts[~abusive]]
        for name, system in geodesics(
            changed(defended, {"penalties": defended.penalties | {"purified": (0, 0, 0)}})
        ).items():
            alarms, ours = scores(system, [*negatives, *middling]), scores(system, evasions)
            rates = {f"at {rate:.0%}": (ours > np.quantile(alarms, 1 - rate)).mean() for rate in (0.01, 0.02, 0.05)}
            show(f"padded texts caught, {name}", texts=len(ours), negatives=len(alarms), **rates)


@app.command()
def harm(data: Path, bundle: Path | None = None, limit: int | None = None) -> None:
    """How many right answers of a bundle's classifier its defence breaks, and how many wrong ones it mends."""
    defended, dataset = Defender.load(bundle), read_dataset([data], TableOptions(), labelled=True)
    texts, truth = dataset.texts[:limit], [label.casefold() for label in (dataset.labels or [])[:limit]]
    verdicts = defended.classify(texts)
    before, after = (
        np.array([(verdict.label or "").casefold() for verdict in each]) == truth
        for each in (defended.undefended().classify(texts), verdicts)
    )
    figures = {
        "texts": len(texts),
        "accuracy": {"classifier alone": before.mean(), "defended": after.mean()},
        "broken": int((before & ~after).sum()),
        "mended": int((~before & after).sum()),
        "flagged": np.mean([verdict.detection.flagged for verdict in verdicts]),
        "purified": np.mean([verdict.detection.purified for verdict in verdicts]),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    app()
