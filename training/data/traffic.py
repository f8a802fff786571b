"""Traffic: unlabelled texts from any table or from a server's audit file, and the ordinary ones among them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.common.progress import progress, say
from mc2f.models.detection.detector import texts_needed
from mc2f.models.reader import Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.tables import TableOptions, read_dataset
from mc2f.tables.audit import is_audit_file, read_model
from mc2f.training.data.splits import distinct_texts

FEWEST_TEXTS = 100
_USUAL_MOST = 5000  # of the texts to fit to, and of those to calibrate on
_MOST_FURTHER = 7000
_HONEST_SHARE = 0.2  # of the false positives: what the rules are taken to cost on honest texts, at most


@dataclass(frozen=True)
class Traffic:
    """`sources` are the names of the files that the `texts` are from, for the manifest."""

    texts: list[str]
    sources: tuple[str, ...] = ()


def read_traffic(paths: Sequence[Path], options: TableOptions, model_name: str | None = None) -> Traffic:
    """The texts at `paths`, read with these `options`.

    Of an audit file, only the random sample of the model called `model_name` is fair; its other records were kept for
    what they are, and rates that were set on them would not hold for ordinary traffic.
    """
    audits, texts = list(filter(is_audit_file, paths)), list[str]()
    for path in audits:
        model = read_model(path, model_name)
        say(f"Of the {len(model.records)} texts in {path.name}, the {len(model.sample)} sampled at random are used.")
        texts += [record.text for record in model.sample]
    if tables := [path for path in paths if path not in audits]:
        dataset = read_dataset(tables, options, labelled=False)
        for note in dataset.notes:
            say(note)
        texts += dataset.texts
    if not texts:
        raise UserError(
            "the audit file holds no random sample of the traffic, and rates set on flagged texts would be wrong; "
            "let the server keep a sample, or give a table of ordinary texts"
        )
    return Traffic(texts, tuple(path.name for path in paths))


def split_traffic(
    traffic: Traffic, reader: Reader | None, text_format: str, *, fpr: float, rarest: float, seed: int
) -> tuple[list[str], list[str], list[str]]:
    """Distinct texts of the `traffic` that the `reader` finds ordinary: half to fit to, and half to calibrate on.

    They are written in a `text_format`, and there must be enough for `fpr`. Of a large file, `seed` draws a sample that
    is ample for the `rarest` rate, and the third list has further texts.
    """
    needed = max(FEWEST_TEXTS, 2 * texts_needed(fpr))
    distinct = distinct_texts(traffic.texts)
    if repeats := len(traffic.texts) - len(distinct):
        say(f"Left out: {repeats} repeated texts.")
    random.Random(seed).shuffle(distinct)
    most = _USUAL_MOST + max(_USUAL_MOST, round(20 / rarest))
    texts = ordinary(distinct, reader, text_format, fpr=fpr, most=most) if reader else distinct[:most]
    if len(texts) < needed:
        cure = "give more, or raise --fpr" if needed > FEWEST_TEXTS else "give more"
        raise UserError(
            f"{len(texts)} distinct ordinary texts are too little traffic: a false-positive rate of {fpr:g} needs "
            f"{needed}, and {math.ceil(100 / fpr)} make it steady; {cure}"
        )
    fitted = min(len(texts) // 2, _USUAL_MOST)
    say(f"{fitted} texts to fit the defence to, and {len(texts) - fitted} to calibrate it.")
    return texts[:fitted], texts[fitted:], distinct[distinct.index(texts[-1]) + 1 :][:_MOST_FURTHER]


def ordinary(texts: Sequence[str], reader: Reader, text_format: str, *, fpr: float, most: int) -> list[str]:
    """The first of the `texts` in a `text_format`, up to `most`, without those that the `reader` shows to be attacks.

    A text that a rule flags counts toward `fpr`, so a campaign of disguised texts would use up all the flags. Only as
    many stay as honest writers might have produced.
    """
    kept: list[str] = []
    disguised = dropped = 0
    with progress("Reading the traffic", min(len(texts), most)) as advance:
        for text in texts:
            if len(kept) == most:
                break
            reading = reader.read(prepare(text), None, text_format)
            if reading.watched or (reading.disguised and disguised >= math.floor(_HONEST_SHARE * fpr * len(kept))):
                dropped += 1
                continue
            disguised += reading.disguised
            kept.append(text)
            advance(1)
    if dropped:
        say(f"Left out: {dropped} texts that are disguised or hold a watched term.")
    return kept
