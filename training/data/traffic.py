"""Traffic: unlabelled texts from any table or from a server's audit file, and the ordinary ones among them."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.common.progress import progress, say
from mc2f.models.detection.detector import texts_needed
from mc2f.models.reader import Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.tables import Format, TableOptions, read_dataset
from mc2f.training.data.splits import distinct_texts

_AUDIT_FIELDS = ("kept", "reasons", "model_name")
FEWEST_TEXTS = 100
_USUAL_MOST = 5000  # of the texts to fit to, and of those to calibrate on
_HONEST_SHARE = 0.2  # of the false positives: what the rules are taken to cost on honest texts, at most


@dataclass(frozen=True)
class Traffic:
    """`sources` are file names, for the manifest. `from_audit` says that some `texts` are an audit file's sample."""

    texts: list[str]
    sources: tuple[str, ...] = ()
    from_audit: bool = False


def read_traffic(paths: Sequence[Path], options: TableOptions, model_name: str | None = None) -> Traffic:
    """The texts at `paths`, read with these `options`.

    Of an audit file, only the random sample of the model called `model_name` is fair; its other records were kept for
    what they are. An audit file of version 0.1 holds no such sample, and serves only if there is nothing else.
    """
    plain, sampled, flagged, audit = _sort_records(paths, options, model_name)
    if audit and not (sampled or plain):
        raise UserError(
            "the audit file holds no random sample of the traffic; let the server keep one, or give a table"
        )
    if audit:
        say(f"Of the {audit} audit records, only the {len(sampled)} that were sampled at random are used.")
    if flagged and (plain or sampled):
        say(f"Left out: {len(flagged)} records of an older audit file, which holds only flagged texts.")
    elif flagged:
        say("warning: this audit file holds only flagged texts, so rates set on it will not hold for ordinary traffic.")
    return Traffic(plain + sampled or flagged, tuple(path.name for path in paths), bool(sampled))


def audit_sample(path: Path, model_name: str | None) -> list[str]:
    """The random sample of the model `model_name` in the audit file at `path`, which may have none."""
    return _sort_records([path], TableOptions("text", format=Format.JSONL), model_name)[1]


def _sort_records(
    paths: Sequence[Path], options: TableOptions, model_name: str | None
) -> tuple[list[str], list[str], list[str], int]:
    """The texts of plain tables, of audit files' samples and of older audit files; and the number of audit records."""
    dataset = read_dataset(paths, options, labelled=False, extra_columns=_AUDIT_FIELDS)
    for note in dataset.notes:
        say(note)
    columns = (dataset.extra.get(name) or [""] * len(dataset.texts) for name in _AUDIT_FIELDS)
    plain: list[str] = []
    flagged: list[str] = []
    audit = []
    for text, kept, reasons, model in zip(dataset.texts, *columns, strict=True):
        if kept.startswith("[") and reasons.startswith("["):
            audit.append((text, kept, model))
        else:
            (flagged if reasons.startswith('["') else plain).append(text)
    chosen = choose_model((model for *_, model in audit), model_name)
    sampled = [text for text, kept, model in audit if '"sampled"' in kept and model == chosen]
    return plain, sampled, flagged, len(audit)


def choose_model(names: Iterable[str], asked: str | None) -> str:
    """Among the `names` of the models that served some records, the one `asked` for, or else the only one."""
    found = sorted(set(filter(None, names)))
    if found and (asked not in found if asked else len(found) > 1):
        choices = ", ".join(repr(name[:40]) for name in found[:12])
        raise UserError(f"the records were served by {choices}; choose one of those with --model-name")
    return (asked or found[0]) if found else ""


def split_traffic(
    traffic: Traffic, reader: Reader | None, *, fpr: float, rarest: float, seed: int
) -> tuple[list[str], list[str]]:
    """Distinct texts of the `traffic` that the `reader` finds ordinary: half to fit to, and half to calibrate on.

    There must be enough for `fpr`. Of a large file, `seed` draws a sample that is ample for the `rarest` rate.
    """
    needed = max(FEWEST_TEXTS, 2 * texts_needed(fpr))
    texts = distinct_texts(traffic.texts)
    if repeats := len(traffic.texts) - len(texts):
        say(f"Left out: {repeats} repeated texts.")
    random.Random(seed).shuffle(texts)
    most = _USUAL_MOST + max(_USUAL_MOST, round(20 / rarest))
    texts = ordinary(texts, reader, fpr=fpr, most=most) if reader else texts[:most]
    if len(texts) < needed:
        cure = "give more, or raise --fpr" if needed > FEWEST_TEXTS else "give more"
        raise UserError(
            f"{len(texts)} distinct ordinary texts are too little traffic: a false-positive rate of {fpr:g} needs "
            f"{needed}, and {math.ceil(100 / fpr)} make it steady; {cure}"
        )
    fitted = min(len(texts) // 2, _USUAL_MOST)
    say(f"{fitted} texts to fit the defence to, and {len(texts) - fitted} to calibrate it.")
    return texts[:fitted], texts[fitted:]


def ordinary(texts: Sequence[str], reader: Reader, *, fpr: float, most: int) -> list[str]:
    """The first of the `texts`, up to `most`, without those that the `reader` shows to be attacks.

    A text that a rule flags counts toward `fpr`, so a campaign of disguised texts would use up all the flags. Only as
    many stay as honest writers might have produced.
    """
    kept: list[str] = []
    disguised = dropped = 0
    with progress("Reading the traffic", min(len(texts), most)) as advance:
        for text in texts:
            if len(kept) == most:
                break
            reading = reader.read(prepare(text))
            if reading.watched or (reading.disguised and disguised >= math.floor(_HONEST_SHARE * fpr * len(kept))):
                dropped += 1
                continue
            disguised += reading.disguised
            kept.append(text)
            advance(1)
    if dropped:
        say(f"Left out: {dropped} texts that are disguised or hold a watched term.")
    return kept
