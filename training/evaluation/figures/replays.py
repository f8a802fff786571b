"""Attacked texts that were made elsewhere: files with true labels, and the user's own real evasions."""

from collections.abc import Iterator, Sequence

from mc2f.common.errors import UserError
from mc2f.tables import Dataset
from mc2f.training.attacks.goals import Reply
from mc2f.training.data.labels import labels_by_text
from mc2f.training.data.splits import Labelled
from mc2f.training.evaluation.figures.detectors import detector_figures
from mc2f.training.evaluation.figures.shares import Json, compared, share_of
from mc2f.training.evaluation.labelling import Labelling, is_right
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import DEFENDED, REPLAY, UNDEFENDED

ORIGINAL = "original"
PAIRS = "pairs"


def replay_figures(subject: Subject, texts: Sequence[Labelled], clean: Sequence[str]) -> Json:
    """The accuracy on attacked `texts`, and how well those that fool the first system are told from `clean` ones."""
    figures: Json = {"texts": len(texts), UNDEFENDED: None, DEFENDED: None, "detector": None}
    right = {
        name: list(map(is_right, target.ask([text for text, _ in texts]), (labels for _, labels in texts)))
        for name, target in subject.systems.items()
    }
    figures |= {name: share_of("accuracy", marks) for name, marks in right.items()}
    if DEFENDED in subject.systems:
        fooling = [text for (text, _), mark in zip(texts, next(iter(right.values())), strict=True) if not mark]
        figures["detector"] = detector_figures(subject, clean, list(enumerate(fooling)))
    return figures


class Pairs:
    """Real evasions, each with its original. Nobody judges their meaning: whoever collected them has done so.

    A pair without a label takes the one that the first system gives its original.
    """

    def __init__(self, name: str, data: Dataset, labelling: Labelling) -> None:
        if ORIGINAL not in data.extra:
            raise UserError(f"{name} has no column {ORIGINAL!r}; add it, or give attacked texts alone with --replay")
        given = labels_by_text(data) or [("",)] * len(data.texts)
        self._labelling, self._texts = labelling, data.texts
        self._originals = [original if original.strip() else "" for original in data.extra[ORIGINAL]]
        self._labels = [None if "" in labels else labelling.of("", labels).labels for labels in given]

    def replay(self, subject: Subject) -> tuple[Json, list[Json]]:
        """The figures of a `subject`, and a line of `examples.jsonl` for each evasion that works."""
        texts = list(dict.fromkeys(filter(None, [*self._originals, *self._texts])))
        replies = {name: dict(zip(texts, target.ask(texts), strict=True)) for name, target in subject.systems.items()}
        first = next(iter(replies.values()))
        pairs = [
            (original, text, first[original].given[:1] if labels is None else labels)
            for original, text, labels in zip(self._originals, self._texts, self._labels, strict=True)
            if labels is not None or (original and first[original].given)
        ]

        def right(side: int) -> Json:
            chosen = [(pair[side], pair[2]) for pair in pairs if pair[side]]
            return compared(
                {name: [_holds(own[str(text)], labels) for text, labels in chosen] for name, own in replies.items()}
            )

        figures = {
            "texts": len(pairs),
            "left_out": len(self._texts) - len(pairs),
            "originals": right(0),
            "attacked": right(1),
        }
        return figures, [line for system in replies for line in self._examples(system, replies[system], pairs)]

    def _examples(
        self, system: str, replies: dict[str, Reply], pairs: Sequence[tuple[str, str, tuple[int, ...]]]
    ) -> Iterator[Json]:
        for original, text, labels in pairs:
            lost = [label for label in labels if replies[text].is_wrong(label)]
            if original and lost and _holds(replies[original], labels):
                yield {
                    "system": system,
                    "attack": PAIRS,
                    "mode": REPLAY,
                    "original": original,
                    "text": text,
                    "label": self._labelling.name(lost[0]),
                    "predicted_label": self._labelling.name(replies[text].label),
                    "flagged": replies[text].flagged,
                    "queries": 1,
                    "words_changed": len(set(text.split()) - set(original.split())),
                    "valid": True,
                }


def _holds(reply: Reply, labels: Sequence[int]) -> bool:
    """An evasion takes a label away, so a further label is no fault. A text with no label must get none."""
    return set(labels) <= set(reply.given) if labels else is_right(reply, labels)
