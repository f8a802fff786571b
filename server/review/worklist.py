"""One model's texts in the order of review, with their answers so far."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

from mc2f.common.errors import UserError
from mc2f.models.options import TaskName
from mc2f.server.review.answers import Answer, AnswerFile, answer_to
from mc2f.server.review.duplicates import near_duplicates
from mc2f.server.review.records import ModelRecords, Record

MOST_SHOWN = 100  # texts of a group
_URGENCY = ("flagged", "protected")


class Worklist:
    """The `groups` of near-duplicates among the texts of a `model`. Answers go to `file` at once."""

    def __init__(self, model: ModelRecords, file: AnswerFile) -> None:
        self.model, self.file = model, file
        self.groups = _groups(model)
        self._undoing: list[tuple[int, dict[str, Answer | None]]] = []

    def first_open(self, start: int = 0) -> int | None:
        """The first group from `start` on that has a text without an answer. After the last comes the first."""
        answers = self.file.answers
        order = chain(range(start, len(self.groups)), range(start))
        return next((index for index in order if any(r.text not in answers for r in self.groups[index])), None)

    def answer(self, group: int, labels: Sequence[str], chosen: Sequence[int], rest: bool) -> None:
        """Give `labels` to the `chosen` members of a `group`, and with `rest` also to those that are not shown."""
        exclusive = self.model.task is TaskName.SINGLE_LABEL
        if not set(labels) <= set(self.model.classes) or (exclusive and len(labels) != 1):
            raise UserError(f"choose {'one' if exclusive else 'any'} of the labels {', '.join(self.model.classes)}")
        members = self._members(group)
        places = [*chosen, *(self._hidden(group) if rest else ())]
        if not places or not all(0 <= place < len(members) for place in places):
            raise UserError("tick at least one text of the group")
        label = labels[0] if exclusive else [name for name in self.model.classes if name in labels]
        changes = {members[place].text: answer_to(members[place], label, self.model.name) for place in places}
        self._undoing.append((group, self.file.change(changes)))

    def undo(self) -> int:
        """Take back the latest answer. Returns its group."""
        if not self._undoing:
            raise UserError("there is nothing to undo; to change an older answer, go back to it")
        self.file.change(self._undoing[-1][1])
        return self._undoing.pop()[0]

    def summary(self) -> dict[str, Any]:
        answers = self.file.answers
        return {
            "name": self.model.name,
            "classes": self.model.classes,
            "task": self.model.task,
            "file": str(self.file.path),
            "groups": len(self.groups),
            "texts": len(self.model.records),
            "answered": sum(map(answers.__contains__, self.model.counts)),
            "can_undo": bool(self._undoing),
        }

    def shown(self, group: int) -> dict[str, Any]:
        """A `group` as the page gets it. `rest` counts the texts that are not shown, and that an answer would reach."""
        members, answers = self._members(group), self.file.answers
        listed = [
            asdict(members[place])
            | {
                "place": place,
                "served": members[place].served,
                "count": self.model.counts[members[place].text],
                "answer": answer.label if (answer := answers.get(members[place].text)) else None,
            }
            for place in self._open_first(group)[:MOST_SHOWN]
        ]
        return {"index": group, "size": len(members), "members": listed, "rest": len(self._hidden(group))}

    def _members(self, group: int) -> list[Record]:
        if not 0 <= group < len(self.groups):
            raise UserError("there is no such group; load the page again")
        return self.groups[group]

    def _open_first(self, group: int) -> list[int]:
        members, answers = self.groups[group], self.file.answers
        return sorted(range(len(members)), key=lambda place: members[place].text in answers)

    def _hidden(self, group: int) -> list[int]:
        """As long as a group has open texts, an answer is for them alone."""
        members, answers, places = self.groups[group], self.file.answers, self._open_first(group)
        finished = members[places[0]].text in answers
        return [place for place in places[MOST_SHOWN:] if finished or members[place].text not in answers]


def _groups(model: ModelRecords) -> list[list[Record]]:
    """Held texts come first, then flagged ones, those with a protected label and the sample; each by how often sent.

    Texts that were served different labels are never grouped: the words in which they differ matter.
    """
    by_labels: dict[frozenset[str], list[Record]] = defaultdict(list)
    for record in sorted(model.records, key=lambda record: -model.counts[record.text]):
        by_labels[frozenset(record.served)].append(record)
    groups = [
        [records[index] for index in indices]
        for records in by_labels.values()
        for indices in near_duplicates([record.reading or record.text for record in records])
    ]
    return sorted(groups, key=lambda group: (min(map(_urgency, group)), -sum(model.counts[r.text] for r in group)))


def _urgency(record: Record) -> int:
    kept = (rank for rank, reason in enumerate(_URGENCY) if reason in record.kept)
    return -1 if record.abstained else next(kept, len(_URGENCY))
