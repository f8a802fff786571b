"""Texts for the report: the attacks that worked, and the clean texts that the defence broke."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from itertools import chain, zip_longest

import regex

from mc2f.training.attacks.driver import Result
from mc2f.training.attacks.goals import Reply
from mc2f.training.evaluation.figures.findings import Findings
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.labelling import Labelling
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED

_MOST_BROKEN = 12
_MOST_OF_A_KIND = 4
_LONG_TEXT = 400
_WORDS_ROUND_A_CHANGE = 20
_INVISIBLE = regex.compile(r"[[\p{Default_Ignorable_Code_Point}\p{Cc}]--\s]", regex.V1)


@dataclass(frozen=True)
class ShownAttacks:
    """A few wins that are `standing` or `stopped` by the defence, and a few that the judge `rejected`.

    `winners` has each attack with a standing win, and the number of texts that it won on, the most first.
    """

    standing: list[Json]
    stopped: list[Json]
    rejected: list[Json]
    winners: dict[str, int]


def example_lines(found: Findings) -> Iterator[Json]:
    """The lines of `examples.jsonl`: each run's first win on a text, and its valid win if that is another."""
    for run, outcomes in found.results.items():
        for (original, label), outcome in zip(found.sample.attacked, outcomes, strict=True):
            for win, valid in _wins(outcome):
                yield asdict(run) | {
                    "original": original,
                    "text": win.text,
                    "label": found.labelling.name(label),
                    "predicted_label": found.labelling.name(win.reply.label),
                    "flagged": win.reply.flagged,
                    "queries": win.queries,
                    "words_changed": win.changed,
                    "valid": valid,
                }


def _wins(outcome: Result) -> Iterator[tuple[Result, bool | None]]:
    valid = outcome.valid if outcome.valid and outcome.valid.status == "fooled" else None
    if outcome.status == "fooled" and not (valid and valid.text == outcome.text):
        yield outcome, False if outcome.valid else None
    if valid:
        yield valid, True


def broken_texts(found: Findings, subject: Subject) -> list[Json]:
    """A few of the clean texts that a `subject` gets right without the defence and wrong with it."""
    if len(found.replies) < 2:
        return []
    marks = zip(found.clean, found.right(UNDEFENDED, found.clean), found.right(DEFENDED, found.clean), strict=True)
    broken = list(dict.fromkeys(each for each, before, after in marks if before and not after))[:_MOST_BROKEN]
    texts = [text for text, _ in broken]
    readings = [verdict.reading for verdict in subject.defender.classify(texts)] if subject.defender and texts else []
    shown = []
    for (text, labels), reading in zip_longest(broken, readings):
        reply, changed = found.replies[DEFENDED][text], reading is not None and reading.split() != text.split()
        shown.append(
            marked(text, reading if reading and changed else text)
            | {"label": _names(labels, found.labelling), "answer": _answer(reply, found.labelling), "reread": changed}
        )
    return shown


def shown_attacks(lines: Sequence[Json], subject: Subject, labelling: Labelling) -> ShownAttacks:
    """A few of the `lines` of each kind, with what every system of the `subject` answers to them."""
    last = list(subject.systems)[-1]
    kinds = {
        "standing": [line for line in lines if line["valid"] and line["system"] == last],
        "stopped": [line for line in lines if line["valid"] and line["system"] != last],
        "rejected": [line for line in lines if line["valid"] is False],
    }
    wins = dict.fromkeys((line["attack"], line["original"]) for line in kinds["standing"])
    winners = dict(Counter(attack for attack, _ in wins).most_common())
    shown: dict[str, list[Json]] = {}
    for kind, own in kinds.items():
        most = max(_MOST_OF_A_KIND, len(winners) * (kind == "standing"))
        chosen = _varied(own)[: 4 * most]
        replies = {name: target.ask([line["text"] for line in chosen]) for name, target in subject.systems.items()}
        shown[kind] = []
        for place, line in enumerate(chosen):
            label = labelling.names.index(line["label"])
            outcomes = {
                name: {"fooled": each[place].is_wrong(label), "answer": _answer(each[place], labelling)}
                for name, each in replies.items()
            }
            if len(shown[kind]) < most and not (kind == "stopped" and outcomes[last]["fooled"]):
                shown[kind].append(line | marked(line["original"], line["text"]) | {"outcomes": outcomes})
    return ShownAttacks(**shown, winners=winners)


def _names(labels: Sequence[int], labelling: Labelling) -> str:
    return ", ".join(labelling.names[label] for label in labels) or "no label"


def _answer(reply: Reply, labelling: Labelling) -> str:
    return "an error" if reply.label is None else _names(reply.given, labelling) + ", flagged" * reply.flagged


def _varied(lines: Sequence[Json]) -> list[Json]:
    """One from each attack in turn, short ones first, and no original twice unless an attack has no other."""
    by_attack: dict[str, list[Json]] = {}
    for line in sorted(lines, key=lambda line: len(line["original"]) > _LONG_TEXT):
        by_attack.setdefault(line["attack"], []).append(line)
    chosen, used = list[Json](), set[str]()
    for own in by_attack.values():
        chosen.append(next((line for line in own if line["original"] not in used), own[0]))
        used.add(chosen[-1]["original"])
    for line in filter(None, chain.from_iterable(zip_longest(*by_attack.values()))):
        if line["original"] not in used:
            chosen.append(line)
            used.add(line["original"])
    return chosen


def marked(original: str, text: str) -> Json:
    """An `original` and a `text` as (words, changed) pieces. Invisible characters are spelled out."""
    old, new = (
        [_INVISIBLE.sub(lambda m: f"<U+{ord(m[0]):04X}>", word) for word in each.split()] for each in (original, text)
    )
    steps = SequenceMatcher(None, old, new).get_opcodes()

    def pieces(words: list[str], side: int) -> Iterator[tuple[str, bool]]:
        for kind, *ends in steps:
            part = words[ends[side] : ends[side + 1]]
            if kind == "equal" and len(part) > 4 * _WORDS_ROUND_A_CHANGE:
                part = [*part[:_WORDS_ROUND_A_CHANGE], "[\u2026]", *part[-_WORDS_ROUND_A_CHANGE:]]
            if part:
                yield " ".join(part), kind != "equal"

    return {"before": list(pieces(old, 0)), "after": list(pieces(new, 2))}
