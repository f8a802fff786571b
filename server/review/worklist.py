"""One model's texts in the order of review, with their answers so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from hashlib import blake2b
from itertools import chain
from typing import Any

from mc2f.common.errors import UserError
from mc2f.models.options import TaskName
from mc2f.server.audit.commands import correcting_commands
from mc2f.server.review.answers import Answer, AnswerFile, answer_to
from mc2f.server.review.duplicates import near_duplicates
from mc2f.tables.audit import AuditRecord, Kept, ModelRecords

MOST_SHOWN = 100  # texts of a group
MOST_LISTED = 50  # groups
_LISTED_CHARACTERS = 60

Answers = dict[str, Answer | None]


class OutdatedError(UserError):
    """The page asked for a change to answers that are no longer as it showed them."""


@dataclass(frozen=True)
class Choice:
    """`labels` for the `chosen` members of a `group`, and with `rest` also for those that the page did not list.

    `version` is the group's, as it was shown.
    """

    group: int
    version: str
    labels: list[str]
    chosen: list[int]
    rest: bool = False


class Worklist:
    """The `groups` of near-duplicates among the texts of a `model`. Answers go to `file` at once."""

    def __init__(self, model: ModelRecords, file: AnswerFile) -> None:
        self.model, self.file = model, file
        self.groups = _groups(model)
        self._served_with = next((each.served_with for each in reversed(model.records) if each.served_with), ())
        self._history: dict[str, list[tuple[Answers, Answers]]] = defaultdict(list)  # by tab: before and after

    @property
    def commands(self) -> tuple[str, str]:
        """The command that corrects the model with these answers, and the one that serves the result."""
        return correcting_commands(self._served_with, self.file.path)

    def keep_only(self, records: Iterable[AuditRecord]) -> None:
        """Forget each text that has none of these `records`, and show the others with theirs."""
        current = {record.text: record for record in records}
        groups = ([current[each.text] for each in group if each.text in current] for group in self.groups)
        self.groups = list(filter(None, groups))
        self.model = replace(self.model, records=list(chain(*self.groups)))

    def first_open(self, start: int = 0) -> int | None:
        """The first group from `start` on that has a text without an answer. After the last comes the first."""
        answers = self.file.answers
        order = chain(range(start, len(self.groups)), range(start))
        return next((index for index in order if any(r.text not in answers for r in self.groups[index])), None)

    def answer(self, choice: Choice, tab: str = "") -> None:
        """Save a `choice` that was made in this `tab` of the browser."""
        exclusive, labels = self.model.task == TaskName.SINGLE_LABEL, choice.labels
        if not set(labels) <= set(self.model.classes) or (exclusive and len(labels) != 1):
            raise UserError(f"choose {'one' if exclusive else 'any'} of the labels {', '.join(self.model.classes)}")
        if not 0 <= choice.group < len(self.groups) or choice.version != self._version(choice.group):
            raise OutdatedError("that was not saved: another tab has answered these texts, or some were erased")
        members = self.groups[choice.group]
        places = [*choice.chosen, *(self._listing(choice.group)[2] if choice.rest else ())]
        if not places or not all(0 <= place < len(members) for place in places):
            raise UserError("tick at least one text of the group")
        label = labels[0] if exclusive else [name for name in self.model.classes if name in labels]
        after: Answers = {members[place].text: answer_to(members[place], label, self.model.name) for place in places}
        self._history[tab].append((self.file.change(after), after))

    def can_undo(self, tab: str) -> bool:
        """Whether this `tab` of the browser has given an answer."""
        return bool(self._history.get(tab))

    def undo(self, tab: str = "") -> int | None:
        """Take back the latest answer of this `tab`, for the texts that still have it. Returns their group."""
        if not self.can_undo(tab):
            raise UserError("there is nothing to undo; to change an older answer, go back to it")
        (before, after), answers = self._history[tab][-1], self.file.answers
        untouched = {text: old for text, old in before.items() if answers.get(text) == after[text]}
        if untouched:
            self.file.change(untouched)
        self._history[tab].pop()
        if not untouched:
            raise OutdatedError("that answer has since been replaced or erased, so nothing was taken back")
        found = (index for index, group in enumerate(self.groups) if any(each.text in untouched for each in group))
        return next(found, self.first_open())

    def summary(self) -> dict[str, Any]:
        """What the page shows of the model, whichever group is on show."""
        answers = self.file.answers
        return {
            "name": self.model.name,
            "classes": self.model.classes,
            "task": self.model.task,
            "file": str(self.file.path),
            "commands": self.commands,
            "source_known": bool(self._served_with),
            "groups": len(self.groups),
            "texts": len(self.model.records),
            "answered": sum(record.text in answers for record in self.model.records),
        }

    def shown(self, group: int) -> dict[str, Any]:
        """A `group` as the page gets it. `rest` counts the unlisted texts that an answer would reach."""
        if not 0 <= group < len(self.groups):
            raise UserError("there is no such group; load the page again")
        members, answers, (listed, ticked, rest) = self.groups[group], self.file.answers, self._listing(group)
        cards = [
            asdict(record := members[place])
            | {
                "place": place,
                "ticked": place in ticked,
                "served": record.served,
                "proposed": _proposed(record),
                "disputed": record.disputed,
                "count": self.model.counts[record.text],
                "answer": answer.label if (answer := answers.get(record.text)) else None,
                # JavaScript would round a long number.
                "id": None if record.id is None else str(record.id),
                "author": None if record.author is None else str(record.author),
            }
            for place in listed
        ]
        return {
            "index": group,
            "version": self._version(group),
            "size": len(members),
            "wave": any(record.wave for record in members),
            "proposed_alike": len({frozenset(_proposed(record)) for record in members}) == 1,
            "members": cards,
            "rest": len(rest),
        }

    def listed(self, group: int | None) -> list[dict[str, Any]]:
        """The page of the list of groups that has this `group` on it, or else the first page."""
        answers, first, entries = self.file.answers, (group or 0) // MOST_LISTED * MOST_LISTED, []
        for index, members in enumerate(self.groups[first : first + MOST_LISTED], first):
            given = [answer.label for record in members if (answer := answers.get(record.text))]
            entries.append(
                {
                    "index": index,
                    "start": (members[0].reading or members[0].text).lstrip()[:_LISTED_CHARACTERS],
                    "size": len(members),
                    "open": len(members) - len(given),
                    "answers": list({repr(label): label for label in given}.values()),
                }
            )
        return entries

    def _listing(self, group: int) -> tuple[list[int], set[int], list[int]]:
        """The places of the texts to list, of those to tick, and of those that are ticked but not listed.

        The open texts are ticked, or if there is none, those with the commonest answer. So exceptions keep theirs.
        """
        answers = self.file.answers
        given = [repr(answer.label) if (answer := answers.get(each.text)) else None for each in self.groups[group]]
        wanted = None if None in given else Counter(given).most_common(1)[0][0]
        ticked = [place for place, label in enumerate(given) if label == wanted]
        others = [place for place, label in enumerate(given) if label != wanted]
        exceptions = 0 if wanted is None else min(len(others), MOST_SHOWN // 2)
        listed = [*ticked[: MOST_SHOWN - exceptions], *others][:MOST_SHOWN]
        return listed, set(ticked), ticked[MOST_SHOWN - exceptions :]

    def _version(self, group: int) -> str:
        answers = self.file.answers
        state = [(each.text, (answer := answers.get(each.text)) and answer.label) for each in self.groups[group]]
        return blake2b(ascii(state).encode(), digest_size=8).hexdigest()


def _proposed(record: AuditRecord) -> tuple[str, ...]:
    """The labels that the page offers to confirm: those that were served, unless a moderator disputes them."""
    return record.suggested_labels if record.disputed else record.served


def _groups(model: ModelRecords) -> list[list[AuditRecord]]:
    """Held and disputed texts come first, and then the others by why they were kept; each kind by how often it came.

    Trials come last. Outside a wave, texts are never grouped if they were served different labels, or a moderator
    suggests different ones: the words in which they differ matter.
    """
    by_labels: dict[tuple[frozenset[str], ...], list[AuditRecord]] = defaultdict(list)
    for record in sorted(model.records, key=lambda record: -model.counts[record.text]):
        by_labels[frozenset(record.served), frozenset(_proposed(record))].append(record)
    groups: dict[object, list[AuditRecord]] = defaultdict(list)
    for labels, records in by_labels.items():
        for indices in near_duplicates([record.reading or record.text for record in records]):
            # A wave's first texts came before it was noticed, so they join it as near-duplicates of later ones.
            wave = next((records[index].wave for index in indices if records[index].wave), None)
            for index in indices:
                groups[records[index].wave or wave or (labels, indices[0])].append(records[index])
    return sorted(groups.values(), key=lambda group: (_urgency(group), -sum(model.counts[r.text] for r in group)))


def _urgency(group: Sequence[AuditRecord]) -> int:
    if any(record.abstained or record.action == "hold" or record.disputed for record in group):
        return -1
    if all(record.trial for record in group):  # such as the playground's samples
        return len(Kept) + 1
    return next((rank for rank, why in enumerate(Kept) if any(why in record.kept for record in group)), len(Kept))
