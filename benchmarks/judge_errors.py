"""python -m benchmarks.judge_errors TEXTS [--respelled FILE]: the judge's errors on swaps whose answer is known.

Each swap is made in a real sentence of TEXTS. The word lists are model-written: every word has a synonym and an
opposite that hold in any review.
"""

import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from mc2f.cli.flags.attack import JUDGE, open_judge
from mc2f.models.options import Device
from mc2f.tables import TableOptions, read_dataset
from mc2f.training.attacks.draft import Draft
from mc2f.training.attacks.meaning.judge import Change, Judge
from mc2f.training.evaluation.figures.shares import share_of

_WORDS = """
funny:amusing:dreary hilarious:uproarious:humorless boring:tedious:gripping tedious:tiresome:thrilling
dull:uninteresting:exciting beautiful:lovely:hideous gorgeous:stunning:ugly awful:dreadful:superb
terrible:horrible:wonderful wonderful:marvelous:dreadful excellent:superb:lousy smart:intelligent:dumb
clever:ingenious:witless stupid:idiotic:brilliant silly:foolish:sensible charming:delightful:repellent
entertaining:enjoyable:tiresome enjoyable:pleasurable:miserable fascinating:captivating:tedious
interesting:intriguing:boring compelling:gripping:forgettable powerful:potent:feeble touching:poignant:heartless
predictable:foreseeable:surprising pretentious:pompous:modest bland:insipid:vivid amusing:funny:dreary
engaging:absorbing:tiresome remarkable:extraordinary:mediocre mediocre:middling:outstanding bad:poor:great
annoying:irritating:delightful thoughtful:reflective:mindless honest:truthful:phony sad:sorrowful:cheerful
"""
WORDS = {word: others for word, *others in (entry.split(":") for entry in _WORDS.split())}
_UNRELATED = ("wooden", "purple", "annual", "northern", "frozen", "triangular", "municipal", "salty", "electric")


def constructed(texts: Sequence[str], chance: random.Random) -> Iterator[tuple[str, bool, Change]]:
    """For each of the `texts` that has a listed word: swaps of each kind, and whether they keep the meaning."""
    for draft in map(Draft.of, texts):
        if places := [place for place in draft.open_places() if draft.word(place) in WORDS]:
            place = chance.choice(places)
            synonym, opposite = WORDS[draft.word(place)]
            yield "synonym", True, Change.of(draft, (place, synonym))
            yield "opposite", False, Change.of(draft, (place, opposite))
            yield "negation", False, Change.of(draft, (place, f"not {draft.word(place)}"))
            yield "unrelated adjective", False, Change.of(draft, (place, chance.choice(_UNRELATED)))


def respelled(path: Path) -> Iterator[tuple[str, bool, Change]]:
    """People's respellings, from a file with the columns original and text."""
    data = read_dataset([path], TableOptions(), labelled=None, extra_columns=["original"])
    for original, text in zip(data.extra["original"], data.texts, strict=True):
        old, new = original.split(), text.split()
        for place in (place for place, words in enumerate(zip(old, new, strict=False)) if len(set(words)) > 1):
            before, after = " ".join(old[max(place - 4, 0) : place]), " ".join(old[place + 1 : place + 5])
            yield "respelling by a person", True, Change(f"{before} ", old[place], new[place], f" {after}")


def main(
    texts: Path,
    people: Annotated[Path | None, typer.Option("--respelled", help="Pairs that differ in respelled words.")] = None,
    judge: str = JUDGE,
    limit: Annotated[int, typer.Option(help="Most swaps of each constructed kind.")] = 100,
) -> None:
    chance, sentences = random.Random(0), read_dataset([texts], TableOptions(), labelled=None).texts
    swaps = list(constructed(chance.sample(sentences, len(sentences)), chance))[: 4 * limit]
    kinds: dict[tuple[str, bool], list[Change]] = {}
    for kind, keeps, change in [*swaps, *(respelled(people) if people else ())]:
        kinds.setdefault((kind, keeps), []).append(change)
    judges, started = (Judge(), open_judge(judge, Device.AUTO)), time.process_time()
    print(
        "| Swap | Keeps the meaning | Pairs | Errors of the rules alone | Errors of the judge |\n|---|---|---|---|---|"
    )
    for (kind, keeps), changes in kinds.items():
        errors = [share_of("e", [found != keeps for found in each.keeps_meaning(changes)]) for each in judges]
        cells = (f"{each['e']:.1%} ({each['e_interval'][0]:.1%} to {each['e_interval'][1]:.1%})" for each in errors)
        print(f"| {kind} | {'yes' if keeps else 'no'} | {len(changes)} | {' | '.join(cells)} |")
    print(f"{time.process_time() - started:.0f} s of CPU time")


if __name__ == "__main__":
    typer.run(main)
