"""python -m benchmarks.reading: what the reader restores, what it harms, and how long it takes. It needs no classifier.

The peer is symspellpy's stock correction: each word becomes the commonest of its nearest ones, within two edits.
"""

import json
import random
import re
import time
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
from symspellpy import SymSpell, Verbosity

from mc2f.models.reader import Lexicon, Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.tables import TableOptions, read_dataset

_WORD = re.compile(r"[^\W_]+(?:['@$!*][^\W_]+)*")
_QUOTES = str.maketrans("", "", "'\u2018\u2019")

_WORST = (  # a name, an alphabet, the length of a word, and what stands between words
    ("Random letters", "etaoinshr", 6, " "),
    ("Digits and signs", "a1e3s5t7i!l|0o", 7, " "),
    ("Masks", "stcaer**#", 8, " "),
    ("Marks inside words", "eatsi.-_*$(", 30, " "),
    ("Letters set apart", "etaoinsh", 1, " "),
    ("Mixed scripts", "tsin\u0430\u0435\u043e\u0440\u0441\u03b9\u200b", 6, " "),
)

Correct = Callable[[str], str]


def stock_correction() -> Correct:
    speller = SymSpell()
    speller.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1, encoding="utf-8-sig")

    def corrected(word: re.Match[str]) -> str:
        best = speller.lookup(word[0].lower(), Verbosity.TOP, include_unknown=True)[0].term
        return word[0] if best == word[0].lower() or not any(map(str.isalpha, word[0])) else str(best)

    return lambda text: _WORD.sub(corrected, text)


def share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.1%} ({sum(outcomes)} of {len(outcomes)})"


def row(name: str, *cells: str) -> None:
    print(f"| {' | '.join((name, *cells))} |", flush=True)


def compare(name: str, pairs: Sequence[tuple[str, str]], systems: Sequence[Correct]) -> None:
    """How many texts are read as their originals, letter case and quotes aside."""

    def plain(text: str) -> str:
        return text.lower().translate(_QUOTES)

    row(name, *(share([plain(correct(text)) == plain(original) for text, original in pairs]) for correct in systems))


def measure_respellings(path: Path, systems: Sequence[Correct]) -> None:
    data = read_dataset([path], TableOptions(text_column="text"), labelled=False, extra_columns=["original"])
    pairs = [*zip(data.texts, data.extra["original"], strict=True)]
    for name, half in (("odd rows", pairs[::2]), ("even rows", pairs[1::2])):
        differing = [(text, original) for text, original in half if text.lower() != original.lower()]
        compare(f"{path.name}, {name}: restored", differing, systems)
        rewritten = (share([correct(original) != original for _, original in half]) for correct in systems)
        row(f"{path.name}, {name}: originals rewritten", *rewritten)


def measure_cases(path: Path, systems: Sequence[Correct]) -> None:
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    compare(f"{path.name}: right", [(case["text"], case.get("reads_as", case["text"])) for case in cases], systems)


def measure_clean(path: Path, skipped: Sequence[str], reader: Reader, peer: Correct, limit: int) -> None:
    data = read_dataset([path], TableOptions(), labelled=True)
    texts = [text for text, label in zip(data.texts, data.labels or (), strict=True) if label not in skipped][:limit]
    prepared = [*map(prepare, texts)]
    started = time.process_time()
    readings = [*map(reader.read, prepared)]
    seconds = time.process_time() - started
    row(
        f"{path.parent.name}/{path.name}",
        f"{len(texts):,}",
        f"{sum(len(text.split()) for text in texts) / len(texts):.0f}",
        f"{sum(one.text != sent.text for one, sent in zip(readings, prepared, strict=True)) / len(texts):.1%}",
        f"{sum(one.disguised for one in readings) / len(texts):.2%}",
        f"{1000 * seconds / len(texts):.2f}",
        f"{sum(peer(text) != text for text in texts) / len(texts):.1%}",
    )


def measure_worst(reader: Reader) -> None:
    """Texts that leave the reader's caches nothing to remember, at a quarter of the length limit and at the limit."""
    rng = random.Random(0)
    for name, alphabet, length, gap in _WORST:
        seconds = []
        for size in (25_000, 100_000):
            text = gap.join("".join(rng.choices(alphabet, k=length)) for _ in range(size))[:size]
            started = time.process_time()
            reader.read(prepare(text))
            seconds.append(f"{time.process_time() - started:.1f} s")
        row(name, *seconds)


def main(
    respelled: Annotated[list[Path] | None, typer.Option(help="A table with the columns text and original.")] = None,
    cases: Annotated[list[Path] | None, typer.Option(help="JSON lines with text, and reads_as if it differs.")] = None,
    clean: Annotated[list[Path] | None, typer.Option(help="A labelled table of honest texts.")] = None,
    skip_label: Annotated[list[str] | None, typer.Option(help="A label whose texts are not honest.")] = None,
    lexicon: Annotated[Path | None, typer.Option(help="A bundle's lexicon.json.")] = None,
    limit: Annotated[int, typer.Option(help="The most texts taken from each clean table.")] = 2000,
    worst: Annotated[bool, typer.Option(help="Also time the slowest inputs known.")] = False,
) -> None:
    """Print Markdown tables. The first four options may be repeated."""
    reader, peer = Reader(Lexicon.load(lexicon) if lexicon else None), stock_correction()
    systems = (lambda text: reader.read(prepare(text)).text, peer)
    row("", "Reader", "symspellpy")
    row(*["---"] * 3)
    for path in respelled or ():
        measure_respellings(path, systems)
    for path in cases or ():
        measure_cases(path, systems)
    print()
    row("Honest texts", "Texts", "Words each", "Rewritten", "With a guess", "Flagged", "ms each", "symspellpy rewrites")
    row(*["---"] * 8)
    for path in clean or ():
        measure_clean(path, skip_label or (), reader, peer, limit)
    if worst:
        print()
        row("Junk", "25,000 characters", "100,000")
        row(*["---"] * 3)
        measure_worst(reader)


if __name__ == "__main__":
    typer.run(main)
