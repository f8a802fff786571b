"""python -m benchmarks.defaults DATA: what default training gains over its own plain classifier, on four data sets.

Each data set gets a file of figures in OUT, which keeps what became of each text. The same command resumes, and a
higher --attacked adds texts.
"""

import json
import os
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

from mc2f.cli.flags.attack import MASKED_LM, SENTENCE_ENCODER, open_attacks
from mc2f.common.outputs import write_whole
from mc2f.models.classifier.pretrained import load_weights, save_weights
from mc2f.models.defender import Defender
from mc2f.models.options import Device, Runtime
from mc2f.models.policy import Policy
from mc2f.models.runtimes import Backend, Weights, open_runtime
from mc2f.tables import Dataset, TableOptions, read_dataset, read_synonyms
from mc2f.training import pipeline
from mc2f.training.attacks import goals
from mc2f.training.attacks.driver import Rules, run_attack
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.attacks.targets import LocalTarget
from mc2f.training.data.inputs import Data
from mc2f.training.data.labels import examples_of, new_classes
from mc2f.training.data.splits import Example, distinct, interleaved
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.ngram_baseline import ngram_answers
from mc2f.training.run import Run
from mc2f.training.settings import Settings
from mc2f.training.summary import describe_choice

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SYNONYMS = "synonyms/counterfitted.tsv"  # which training never sees
FIGURES = Path(__file__).with_name("results") / "defaults"
PLAIN, BUNDLE = "plain", "bundle"
_TEXTS_AT_ONCE = 25
_JOINED = 6


@dataclass(frozen=True)
class Corpus:
    """Of the texts in `file` with at most so many `words`, some are `tested` and up to `rows` others are the data.

    If a class is `hiding`, only its texts are attacked, and those of the other class are also tested joined.
    """

    file: str
    tested: int
    rows: int | None = None
    words: int | None = None
    hiding: str | None = None
    encoding: str | None = None

    def read(self, folder: Path) -> tuple[Dataset, list[Example]]:
        whole = read_dataset([folder / self.file], TableOptions(encoding=self.encoding), labelled=True)
        classes = new_classes(whole.labels or [], {})
        short = (each for each in examples_of(whole, classes) if not self.words or len(each.text.split()) <= self.words)
        examples = interleaved(distinct(short), 0)
        data = examples[self.tested :][: self.rows]
        dataset = Dataset([text for text, _ in data], [classes.names[label] for _, label in data], [])
        return dataset, examples[: self.tested]


CORPORA = {
    "agnews": Corpus("agnews/train.tsv", tested=500, rows=2000, words=25),
    "yelp": Corpus("yelp/train.tsv", tested=500, rows=1000, words=30),
    "youtube": Corpus("abuse/youtube_spam.tsv", tested=500, rows=1000, words=40, hiding="spam"),
    "sms": Corpus("raw/spam.csv", tested=3100, rows=2000, hiding="spam", encoding="cp1252"),
    "sms-whole": Corpus("raw/spam.csv", tested=150, hiding="spam", encoding="cp1252"),  # 5,000 rows, for the time
}


def train(dataset: Dataset, test: Sequence[Example], work: Path, hardening_only: bool) -> Json:
    """Make the bundle and keep its plain classifier in `work`, as `mc2f train DATA --encoder ENCODER` would."""
    settings = Settings(encoder=ENCODER, pair_count=0, flow_steps=1) if hardening_only else Settings(encoder=ENCODER)
    run, timing = Run(settings, work / BUNDLE, overwrite=True), work / "seconds"
    started = time.process_time() - (float(timing.read_text()) if timing.exists() else 0)
    try:
        splits, choice = pipeline.train(run, Data(dataset), lambda model: save_weights(model.classifier, work / PLAIN))
    finally:  # so that a run which is interrupted and resumed counts all its time
        write_whole(timing, str(seconds := time.process_time() - started))
    timing.unlink()
    floor = ngram_answers(splits.training, [text for text, _ in test], exclusive=True)
    return {
        "rows": len(dataset.texts),
        "cpu_seconds": round(seconds),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "kept": choice and choice.kept.share,
        "choice": choice and list(describe_choice(choice)),
        "ngrams": _bits([given == (label,) for given, (_, label) in zip(floor, test, strict=True)]),
    }


def systems(work: Path, hardening_only: bool) -> dict[str, LocalTarget]:
    """The plain classifier was trained behind the reader, and keeps it: the reader's gains count for neither."""
    bundle = Defender.load(work / BUNDLE)
    rows = replace(bundle.row_maker, moves=None)
    bundle = replace(bundle, bundle=None, row_maker=rows) if hardening_only else bundle
    weights = Weights.of(load_weights(work / PLAIN, "mean"), rows)
    plain = Defender(PLAIN, "", bundle.labels, rows, open_runtime(weights, Backend()), None, Policy())
    return {PLAIN: LocalTarget(plain), BUNDLE: LocalTarget(bundle)}


def measure(
    corpus: Corpus, folder: Path, work: Path, path: Path, attacked: int, rules: Rules, *, hardening_only: bool
) -> Json:
    figures: Json = json.loads(path.read_bytes()) if path.exists() else {}
    dataset, test = corpus.read(folder)
    names = new_classes(dataset.labels or [], {}).names
    sample = [each for each in test if corpus.hiding in {None, names[each.label]}][:attacked]
    if len(figures.get("attacked", {}).get(BUNDLE, "")) >= len(sample):
        return figures

    def save(**more: object) -> None:
        figures.update(more)
        write_whole(path, json.dumps(figures, indent=1) + "\n")

    if not (figures and (work / BUNDLE).exists()):
        figures.clear()
        save(**train(dataset, test, work, hardening_only))
    targets = systems(work, hardening_only)
    if "clean" not in figures:
        honest = [each for each in test if corpus.hiding not in {None, names[each.label]}][: 50 * _JOINED]
        groups = (honest[last - _JOINED : last] for last in range(_JOINED, len(honest) + 1, _JOINED))
        joined = [Example(" ".join(text for text, _ in group), group[0].label) for group in groups]
        clean, long = ({name: _right(target, part) for name, target in targets.items()} for part in (test, joined))
        save(clean=clean, joined=long, attacked=dict.fromkeys(targets, ""))
    if figures.get("budget", rules.budget) != rules.budget:
        raise typer.BadParameter(f"{path} has a budget of {figures['budget']}; give that, or another --out")
    known = open_attacks(read_synonyms(folder / SYNONYMS), MASKED_LM, SENTENCE_ENCODER, Device.AUTO, Runtime.AUTO)
    for first in range(len(figures["attacked"][BUNDLE]), len(sample), _TEXTS_AT_ONCE):
        for name, target in targets.items():
            batch = sample[first : first + _TEXTS_AT_ONCE]
            results = run_attack(known["unfiltered"], goals.wrong, batch, target, rules, judge=Judge())
            figures["attacked"][name] += "".join((result.valid or result).status[0] for result in results)
        save(budget=rules.budget)
    return figures


def _right(target: LocalTarget, examples: Sequence[Example]) -> str:
    replies = target.ask([text for text, _ in examples])
    return _bits([reply.label == label for reply, (_, label) in zip(replies, examples, strict=True)])


def _bits(values: Sequence[bool]) -> str:
    return "".join("01"[value] for value in values)


def row(name: str, figures: Json) -> str:
    """Each text's outcome under attack is a letter: wrong already, fooled or survived. Intervals resample the texts."""
    random = np.random.default_rng(0)

    def resampled(kind: str) -> np.ndarray:
        """(1 + samples, system, texts), where the first sample is the texts themselves."""
        outcomes = np.array([list(figures[kind][system]) for system in (PLAIN, BUNDLE)])
        count = outcomes.shape[1]
        return outcomes[:, np.vstack([np.arange(count), random.integers(count, size=(2000, count))])].swapaxes(0, 1)

    def with_interval(values: np.ndarray, digits: int) -> str:
        low, high = np.percentile(values[1:], [2.5, 97.5])
        return f"{values[0]:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]".replace("-", "\u2212")

    clean, outcomes = 100 * (resampled("clean") == "1").mean(axis=2), resampled("attacked")
    fooled, tried = (outcomes == "f").sum(axis=2), (outcomes != "w").sum(axis=2)
    rates = fooled.clip(min=0.5) / tried
    cells = [
        f"{name}, {figures['rows']:,} rows",
        f"{figures['kept']:.0%}",
        f"{100 * figures['ngrams'].count('1') / len(figures['ngrams']):.1f}",
        f"{clean[0, 0]:.1f} → {clean[0, 1]:.1f}",
        with_interval(clean[:, 0] - clean[:, 1], 1),
        " → ".join(f"{wins} of {tries}" for wins, tries in zip(fooled[0], tried[0], strict=True)),
        with_interval(100 * (1 - rates[:, 1] / rates[:, 0]), 0),
        f"{figures['cpu_seconds'] / 60:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(
    data: Annotated[Path, typer.Argument(help="Folder with the files that CORPORA and SYNONYMS name.")],
    only: Annotated[list[str] | None, typer.Option(help=f"One of {', '.join(CORPORA)}. Repeatable.")] = None,
    attacked: Annotated[int, typer.Option(help="Most texts to attack in each data set.")] = 400,
    budget: Annotated[int, typer.Option(help="Queries for each text.")] = 100,
    hardening_only: Annotated[bool, typer.Option(help="Leave out the detector and the purifiers.")] = False,
    out: Annotated[Path, typer.Option(help="Folder for the figures.")] = FIGURES,
    work: Annotated[Path, typer.Option(help="Folder for the trained models.")] = Path("bundles/defaults"),
) -> None:
    stage = "hardening" if hardening_only else "bundle"
    for name in only or CORPORA:
        places = data, work / stage / name, out / stage / f"{name}.json"
        figures = measure(CORPORA[name], *places, attacked, Rules(budget=budget), hardening_only=hardening_only)
        print(row(name, figures), flush=True)


if __name__ == "__main__":
    typer.run(main)
