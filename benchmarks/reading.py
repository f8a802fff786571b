"""python -m benchmarks.reading: what the reader restores, what it harms, and how long it takes. It needs no classifier.

The peer is symspellpy's stock correction: each word becomes the commonest of its nearest ones, within two edits.
"""

import json
import random
import re
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from symspellpy import SymSpell, Verbosity

from benchmarks import disguises
from mc2f.models.reader import Lexicon, Reader
from mc2f.models.reader.normalisation import prepare
from mc2f.tables import TableOptions, read_dataset

_WORD = re.compile(r"[^\W_]+(?:['@$!*][^\W_]+)*")
_QUOTES = str.maketrans("", "", "'\u2018\u2019")

_SENTENCE = re.compile(r"[A-Za-z,.!?']+(?: [A-Za-z,.!?']+){4,14}")
_HONEST = Path(__file__).with_name("honest_messages.jsonl")

_WORST = (  # a name, the pieces of a word, their number, what stands between words, and the format
    ("Random letters", "etaoinshr", 6, " ", "text"),
    ("Digits and signs", "a1e3s5t7i!l|0o", 7, " ", "text"),
    ("Masks", "stcaer**#", 8, " ", "text"),
    ("Marks inside words", "eatsi.-_*$(", 30, " ", "text"),
    ("Letters and signs set apart", "etaoinsr1I0@$!", 1, " ", "text"),
    ("The same, glued", "etaoinsr1I0@$!", 1, "", "text"),
    ("Mixed scripts", "tsin\u0430\u0435\u043e\u0440\u0441\u03b9\u200b", 6, " ", "text"),
    ("A typo in every other word", ("wnoderful", "borng"), 1, " the ", "text"),
    ("HTML", ("<b>", "<i hidden>", "</i>", "b0b", "<!---->", "&#97;"), 4, " ", "html"),
    ("Markdown", ("*a", "`b0b`", "[", "](u)", "\n> ", "**"), 4, " ", "markdown"),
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


def read_pairs(path: Path) -> list[tuple[str, str]]:
    data = read_dataset([path], TableOptions(text_column="text"), labelled=False, extra_columns=["original"])
    return [*zip(data.texts, data.extra["original"], strict=True)]


def held_out(path: Path) -> list[str]:
    """The even lines of a file. The reader is tuned on odd ones only."""
    return path.read_text("utf-8").splitlines()[1::2]


def measure_respellings(path: Path, systems: Sequence[Correct]) -> None:
    pairs = read_pairs(path)
    for name, half in (("odd rows", pairs[::2]), ("even rows", pairs[1::2])):
        differing = [(text, original) for text, original in half if text.lower() != original.lower()]
        compare(f"{path.name}, {name}: restored", differing, systems)
        rewritten = (share([correct(original) != original for _, original in half]) for correct in systems)
        row(f"{path.name}, {name}: originals rewritten", *rewritten)


def measure_cases(path: Path, systems: Sequence[Correct]) -> None:
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    compare(f"{path.name}: right", [(case["text"], case.get("reads_as", case["text"])) for case in cases], systems)


def measure_messages(path: Path, reader: Reader) -> None:
    """Sentences that the reader leaves alone, under each disguise of a whole message; then the honest messages."""
    lines = (line for line in held_out(path) if _SENTENCE.fullmatch(line))
    sentences = [*islice((line for line in lines if reader.read(prepare(line)).text == line), 100)]
    for name, (text_format, disguise) in disguises.WHOLE_MESSAGES.items():
        rng = random.Random(0)
        readings = (reader.read(prepare(disguise(one, rng)), text_format=text_format) for one in sentences)
        row(name, share([read.text.lower() == one.lower() for read, one in zip(readings, sentences, strict=True)]))
    cases = map(json.loads, _HONEST.read_text("utf-8").splitlines())
    honest = [reader.read(prepare(case["text"])) for case in cases if case.get("held_out")]
    row("Honest messages: not flagged", share([not reading.disguised for reading in honest]))
    row("Honest messages: no word rewritten", share([not reading.spans for reading in honest]))


def measure_language(language: str, path: Path, kinds: list[str], reader: Reader) -> None:
    """Sentences in a `language`, as they are and with a word respelled in one of the `kinds` of way."""
    rng, sentences = random.Random(0), held_out(path)
    plain = [reader.read(prepare(sentence)) for sentence in sentences]

    def restored(pairs: Iterable[tuple[str, str]]) -> str:
        return share([reader.read(prepare(text)).text.lower() == one.lower() for text, one in pairs if text != one])

    row(
        language,
        restored((disguises.respelled(one, language, kinds, rng), one) for one in sentences),
        share([reading.text != one for reading, one in zip(plain, sentences, strict=True)]),
        share([reading.disguised for reading in plain]),
        share([reading.language == language for reading in plain]),
        share([reading.language not in (language, None) for reading in plain]),
        restored((disguises.with_look_alikes(one, rng), one) for one in sentences) if language == "ru" else "",
    )


def measure_clean(path: Path, skipped: Sequence[str], reader: Reader, peer: Correct, limit: int) -> None:
    data = read_dataset([path], TableOptions(), labelled=bool(skipped) and path.suffix != ".txt")
    labels = data.labels or [""] * len(data.texts)
    texts = [text for text, label in zip(data.texts, labels, strict=True) if label not in skipped][:limit]
    readings, seconds = [], []
    for text in texts:
        started = time.thread_time()
        readings.append(reader.read(prepare(text)))
        seconds.append(time.thread_time() - started)
    row(
        f"{path.parent.name}/{path.name}",
        f"{len(texts):,}",
        f"{sum(len(text.split()) for text in texts) / len(texts):.0f}",
        f"{sum(bool(one.spans) for one in readings) / len(texts):.1%}",
        f"{sum(one.disguised for one in readings) / len(texts):.2%}",
        f"{1e6 * statistics.median(seconds):.0f}",
        f"{1e6 * statistics.mean(seconds):.0f}",
        f"{sum(peer(text) != text for text in texts[:300]) / len(texts[:300]):.0%}",
    )


def measure_worst(reader: Reader) -> None:
    """Texts that leave the reader's caches nothing to remember, at a quarter of the length limit and at the limit."""
    rng = random.Random(0)
    for name, pieces, count, gap, text_format in _WORST:
        seconds = []
        for size in (25_000, 100_000):
            text = gap.join("".join(rng.choices(pieces, k=count)) for _ in range(size // count))[:size]
            started = time.process_time()
            reader.read(prepare(text), text_format=text_format)
            seconds.append(f"{time.process_time() - started:.2f} s")
        row(name, *seconds)


def table(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def main(
    respelled: Annotated[Path | None, typer.Option(help="A table with the columns text and original.")] = None,
    cases: Annotated[list[Path] | None, typer.Option(help="JSON lines with text, and reads_as if it differs.")] = None,
    sentences: Annotated[Path | None, typer.Option(help="English sentences to disguise whole, one a line.")] = None,
    language: Annotated[list[str] | None, typer.Option(help="CODE=FILE of sentences; needs --respelled.")] = None,
    clean: Annotated[list[Path] | None, typer.Option(help="A table of honest texts.")] = None,
    skip_label: Annotated[list[str] | None, typer.Option(help="A label whose texts are not honest.")] = None,
    lexicon: Annotated[Path | None, typer.Option(help="A bundle's lexicon.json.")] = None,
    limit: Annotated[int, typer.Option(help="The most texts taken from each clean table.")] = 2000,
    worst: Annotated[bool, typer.Option(help="Also time the slowest inputs known.")] = False,
) -> None:
    """Print Markdown tables. --cases, --language, --clean and --skip-label may be repeated."""
    if language and not respelled:
        raise typer.BadParameter("other languages are respelled as the pairs of --respelled are; give those too")
    reader, peer = Reader(Lexicon.load(lexicon) if lexicon else None), stock_correction()
    systems = (lambda text: reader.read(prepare(text)).text, peer)
    table("", "Reader", "symspellpy")
    for path in cases or ():
        measure_cases(path, systems)
    if respelled:
        measure_respellings(respelled, systems)
    if sentences:
        table("Whole messages", "Read right")
        measure_messages(sentences, reader)
    if language and respelled:
        table("Language", "Restored", "Originals rewritten", "Flagged", "Named", "Misnamed", "Look-alikes restored")
        kinds = disguises.kinds_in(read_pairs(respelled)[::2])
        for code, _, name in (one.partition("=") for one in language):
            measure_language(code, Path(name), kinds, reader)
    if clean:
        table("Honest texts", "Texts", "Words each", "Rewritten", "Flagged", "Median us", "Mean us", "symspellpy")
        for path in clean:
            measure_clean(path, skip_label or (), reader, peer, limit)
    if worst:
        table("Junk", "25,000 characters", "100,000")
        measure_worst(reader)


if __name__ == "__main__":
    typer.run(main)
