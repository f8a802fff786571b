"""What the labels in the user's files mean for the head that is evaluated."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.tables import Dataset
from mc2f.training.attacks.goals import NO_LABEL, Reply
from mc2f.training.data.labels import (
    Classes,
    check_better_than_chance,
    existing_classes,
    labels_by_text,
    listed,
    renamed_labels,
)
from mc2f.training.data.splits import Labelled

NONE = "none"
_UNNAMED = re.compile(r"LABEL_\d+", re.IGNORECASE)
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_MEANS_NONE = re.compile(r"ok|okay|clean|neutral|normal|neither|(not|non|no)[ _-].+")
_FEWEST_TO_CHECK = 30


@dataclass(frozen=True)
class Labelling:
    """`classes` has the head's names. Only the labels that the files speak of are `scored`.

    A head is `exclusive` if it gives each text exactly one label.
    """

    classes: Classes
    scored: tuple[int, ...]
    exclusive: bool

    @classmethod
    def match(cls, labels: Sequence[str], label_map: Mapping[str, str], head: Sequence[str], exclusive: bool) -> Self:
        """Match the files' `labels` to those of a `head`, after the user's `label_map`."""
        if exclusive:
            return cls(existing_classes(labels, label_map, head), tuple(range(len(head))), True)
        places = {NONE: NO_LABEL} | {name.casefold(): place for place, name in enumerate(head)}
        names = {label.casefold(): name.casefold() for label, name in renamed_labels(label_map, labels).items()}
        if len(head) == 1:
            places = dict.fromkeys(_YES, 0) | dict.fromkeys(_NO, NO_LABEL) | places
        elif not set(names) <= _YES | _NO:  # a column of 0 and 1 does not say which label it is about
            places = {str(place): place for place in range(len(head))} | places
        index = {label: places[name] for label, name in names.items() if name in places}
        scored = tuple(sorted(set(index.values()) - {NO_LABEL}))
        if not scored:
            raise UserError(
                f"none of the labels {listed(list(names))} is one of the classifier's, which are {listed(head)}; "
                "say which is which with --label-map LABEL=CLASS"
            )
        for label in (label for label in names if label not in index):
            # Only the opposite of the one label that matched, or a word such as "ok", plainly means no label.
            if len(names) > 2 and not _MEANS_NONE.fullmatch(label):
                raise UserError(
                    f"the label {label[:40]!r} is none of the classifier's, which are {listed(head)}; "
                    f"map it to one of them with --label-map, or to no label with --label-map {label[:40]}={NONE}"
                )
            say(f"The label {label[:40]!r} is read as no label.")
            index[label] = NO_LABEL
        return cls(Classes(tuple(head), places | index), scored, False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.classes.names

    def name(self, label: int | None) -> str | None:
        return None if label is None or label == NO_LABEL else self.names[label]

    def read(self, data: Dataset) -> list[Labelled]:
        """The texts of `data`, each with the numbers of its scored labels."""
        texts = [self.of(text, labels) for text, labels in zip(data.texts, labels_by_text(data), strict=True)]
        if self.exclusive and any(len(labels) != 1 for _, labels in texts):
            raise UserError(
                "some texts have several labels or none, and the classifier gives exactly one; "
                "choose one --label-column, or pass --task multi-label with a --classifier that is so"
            )
        return [Labelled(text, tuple(label for label in labels if label in self.scored)) for text, labels in texts]

    def of(self, text: str, labels: Collection[str]) -> Labelled:
        """A `text` with the numbers of all its `labels`."""
        return Labelled(text, tuple(sorted(set(map(self.classes.of, labels)) - {NO_LABEL})))

    def check(self, texts: Sequence[Labelled], replies: Sequence[Reply]) -> None:
        """Refuse this labelling if the classifier's `replies` to clean `texts` are near chance under it."""
        answered = [(text, reply) for text, reply in zip(texts, replies, strict=True) if reply.label is not None]
        if not answered:
            raise UserError("the classifier failed on every clean text; check it, or the server's log")
        truth = [text.labels[0] if self.exclusive else int(bool(text.labels)) for text, _ in answered]
        if len(answered) >= _FEWEST_TO_CHECK and len(set(truth)) > 1:
            names = self.names if self.exclusive else (NONE, " or ".join(self.names[label] for label in self.scored))
            check_better_than_chance(truth, [self._without_thresholds(reply) for _, reply in answered], names)

    def _without_thresholds(self, reply: Reply) -> int:
        """A strict threshold lowers the recall, but is no sign of a wrong mapping."""
        if self.exclusive:
            return reply.probs.index(max(reply.probs)) if reply.probs else reply.given[0]
        return int(any(reply.probs[label] >= 0.5 for label in self.scored) if reply.probs else bool(reply.given))


def is_right(reply: Reply, labels: Collection[int]) -> bool:
    """Whether a `reply` gives exactly these `labels`."""
    return reply.label is not None and set(reply.given) == set(labels)


def labels_in(data: Dataset) -> list[str]:
    """Every label that `data` speaks of."""
    return list(dict.fromkeys(label for labels in (data.label_names, *labels_by_text(data)) for label in labels))


def split_label_map(label_map: Mapping[str, str], labels: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The entries of a `label_map` that are about the files' `labels`, and those that name a classifier's labels."""
    known = {label.casefold() for label in labels}
    for_files = {old: new for old, new in label_map.items() if old.casefold() in known}
    naming = (old for old, new in for_files.items() if _UNNAMED.fullmatch(old) and not _UNNAMED.fullmatch(new))
    for_head = {*(old for old in naming if label_map[old].casefold() != NONE), *(label_map.keys() - for_files.keys())}
    return for_files, {old: new for old, new in label_map.items() if old in for_head}
