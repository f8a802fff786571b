"""What enforcing the defence would change on real traffic, which has no labels but a review's answers, if any."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from random import Random
from typing import NamedTuple, Self

from mc2f.common.errors import UserError
from mc2f.common.kinds import REPORT
from mc2f.common.outputs import staged_folder, write_whole
from mc2f.common.progress import progress
from mc2f.models.defender import Defender
from mc2f.models.history import PROBING, WAVE
from mc2f.models.options import OnFlag
from mc2f.models.verdict import Action
from mc2f.tables.audit import AuditRecord, Kept, ModelRecords
from mc2f.training.attacks.driver import Target
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.targets import LocalTarget
from mc2f.training.data.corrections import Correction
from mc2f.training.data.sign_test import beyond_chance
from mc2f.training.evaluation.figures.shares import Json, share
from mc2f.training.evaluation.remote import RemoteTarget
from mc2f.training.evaluation.report.conclusion import BETTER, CANNOT_TELL, WORSE, enforcement_lines
from mc2f.training.evaluation.report.examples import marked
from mc2f.training.evaluation.suites import DEFENDED, UNDEFENDED
from mc2f.training.reports.pages import render

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_TEXTS_AT_ONCE = 128
_MOST_SHOWN = 50


class Post(NamedTuple):
    """A `text` in its request's `text_format`, if that is known. History may have `held` it when it was served."""

    text: str
    text_format: str = ""
    held: bool = False


@dataclass(frozen=True)
class Posts:
    """A fair `sample` of the traffic, `others` that were kept for what they are, and a review's `answers`."""

    sample: list[Post]
    others: Sequence[Post] = ()
    answers: Sequence[Correction] = ()

    @classmethod
    def of_table(cls, texts: Sequence[str], answers: Sequence[Correction], limit: int, seed: int) -> Self:
        """At most `limit` of the `texts`, drawn with a `seed`."""
        return cls(list(map(Post, Random(seed).sample(texts, min(limit, len(texts))))), (), answers)

    @classmethod
    def of_audit(cls, records: Sequence[AuditRecord], answers: Sequence[Correction], limit: int, seed: int) -> Self:
        """At most `limit` of the sampled `records`, drawn with a `seed`, and as many of the newest others."""
        sample, others = list[Post](), list[Post]()
        for record in records:
            held = not {PROBING, WAVE}.isdisjoint(record.reasons or ())
            (sample if Kept.SAMPLED in record.kept else others).append(Post(record.text, record.format or "", held))
        return cls(Random(seed).sample(sample, min(limit, len(sample))), others[-limit:], answers)


@dataclass(frozen=True)
class Comparison:
    """The model `name`, whose `systems` for a text format are the undefended and the enforcing one.

    Their CPU time can be measured if they are `local`.
    """

    name: str
    labels: tuple[str, ...]
    harmful: tuple[str, ...]
    exclusive: bool
    systems: Callable[[str | None], Mapping[str, Target]]
    local: bool

    @classmethod
    def of(cls, defender: Defender) -> Self:
        """Of a `defender`, which is made to enforce if it only observes."""
        if defender.policy.on_flag is OnFlag.OBSERVE:
            defender = defender.with_policy(replace(defender.policy, on_flag=OnFlag.PURIFY))
        both = {UNDEFENDED: defender.undefended(), DEFENDED: defender}
        for each in both.values():
            each.warm_up()

        def systems(text_format: str | None) -> dict[str, Target]:
            return {name: LocalTarget(each, text_format) for name, each in both.items()}

        return cls(defender.name, defender.labels, defender.harmful, defender.task.exclusive, systems, local=True)

    @classmethod
    def of_server(cls, server: RemoteTarget, guide: RemoteTarget | None) -> Self:
        """Of a `server` that only observes, or that has a `guide` without the defence."""
        if not server.labels or not (guide or server.info.get("on_flag") == OnFlag.OBSERVE):
            raise UserError(
                "texts without labels need both verdicts on each; give the --url of an `mc2f serve --on-flag observe`, "
                "add a --guide, or name a --bundle or --classifier"
            )

        def systems(text_format: str | None) -> dict[str, Target]:
            return {
                UNDEFENDED: (guide or server).asking(text_format, enforced=False),
                DEFENDED: server.asking(text_format, enforced=True),
            }

        return cls(
            server.name, server.labels, tuple(server.info.get("harmful") or ()), server.exclusive, systems, False
        )

    def check_served(self, model: ModelRecords) -> None:
        """Refuse the records of a `model` that is plainly another one."""
        if model.classes and sorted(map(str.casefold, model.classes)) != sorted(map(str.casefold, self.labels)):
            raise UserError(
                f"the audit file's model has the classes {', '.join(model.classes)[:200]}, and {self.name} has others; "
                "name the --bundle or --classifier that was served, with the same --label-map"
            )


class _Outcome(NamedTuple):
    """A `post`, with its reply `before` and `after` enforcing."""

    post: Post
    before: Reply
    after: Reply

    @property
    def held(self) -> bool:
        return self.after.action == Action.HOLD or (self.post.held and self.after.action == Action.ALLOW)


def report_enforcement(compared: Comparison, posts: Posts, out: Path, *, overwrite: bool) -> Json:
    """Write to the folder `out` what enforcing changes on the `posts`, and give the content of `report.json`."""
    names = compared.labels
    truths = [_truth(answer, names) for answer in posts.answers]
    with staged_folder(out, REPORT, overwrite=overwrite) as folder:
        folder.chmod(0o700)  # it holds users' texts, as the audit file does
        sample, seconds = _classify(compared, posts.sample, "Classifying the traffic")
        others, _ = _classify(compared, posts.others, "Classifying the other records")
        reviewed, _ = _classify(compared, [Post(each.text, each.text_format) for each in posts.answers], "Checking")
        fair = [each for each in sample if None not in {each.before.label, each.after.label}]
        watched = {names.index(name) for name in compared.harmful or names}
        answered = {answer.text: truth for answer, truth in zip(posts.answers, truths, strict=True)}
        lines = list(_changes([*fair, *others], answered, names))

        def counted(marks: Sequence[bool]) -> Json:
            return {"count": sum(marks)} | share("value", sum(marks), len(marks))

        report: Json = {
            "format_version": 1,
            "kind": "enforcement",
            "subject": {"name": compared.name, "harmful": compared.harmful},
            "texts": len(fair),
            "errors": len(sample) - len(fair),
            "gained": counted([bool(watched & {*each.after.given} - {*each.before.given}) for each in fair]),
            "lost": counted([bool(watched & {*each.before.given} - {*each.after.given}) for each in fair]),
            "held": counted([each.held for each in fair]),
            "changed_texts": len(lines),
            "unanswered_changes": sum(line["answer"] is None and line["labels"] != line["would_be"] for line in lines),
            "cpu_ms_a_text": {name: 1000 * own / len(sample) for name, own in seconds.items()}
            if compared.local and sample
            else None,
            UNDEFENDED: _label_rates([each.before for each in fair], names),
            DEFENDED: _label_rates([each.after for each in fair], names),
            "answers": _by_answers(reviewed, truths),
        }
        report["verdict"], report["verdict_reason"] = _verdict(report["answers"])
        shown = [line | marked(line["text"], line["text"]) for line in lines[:_MOST_SHOWN]]
        page = render("enforcement.html", report=report, lines=enforcement_lines(report), shown=shown)
        write_whole(folder / "examples.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
        write_whole(folder / "report.html", page)
        write_whole(folder / "report.json", json.dumps(report, indent=1, allow_nan=False) + "\n")
    return report


def _classify(compared: Comparison, posts: Sequence[Post], title: str) -> tuple[list[_Outcome], dict[str, float]]:
    """The outcome for each of the `posts`, and the CPU seconds that each system took."""
    replies: dict[str, dict[int, Reply]] = {UNDEFENDED: {}, DEFENDED: {}}
    seconds = dict.fromkeys(replies, 0.0)
    order = sorted(range(len(posts)), key=lambda index: posts[index].text_format)
    with progress(title, len(posts)) as advance:
        for text_format, group in groupby(order, lambda index: posts[index].text_format):
            indices, systems = list(group), compared.systems(text_format or None)
            for part in (indices[first : first + _TEXTS_AT_ONCE] for first in range(0, len(indices), _TEXTS_AT_ONCE)):
                for name, target in systems.items():
                    started = time.process_time()
                    replies[name].update(zip(part, target.ask([posts[index].text for index in part]), strict=True))
                    seconds[name] += time.process_time() - started
                advance(len(part))
    return [_Outcome(post, replies[UNDEFENDED][at], replies[DEFENDED][at]) for at, post in enumerate(posts)], seconds


def _truth(answer: Correction, names: Sequence[str]) -> frozenset[int]:
    places = {name.casefold(): place for place, name in enumerate(names)}
    if strange := [label for label in answer.labels if label.casefold() not in places]:
        raise UserError(f"an answer has the label {strange[0][:40]!r}, which this model lacks; name the one reviewed")
    return frozenset(places[label.casefold()] for label in answer.labels)


def _changes(
    outcomes: Sequence[_Outcome], answered: Mapping[str, frozenset[int]], names: Sequence[str]
) -> Iterator[Json]:
    """A line of `examples.jsonl` for each distinct text that gets other labels, or is held."""
    for text, outcome in {each.post.text: each for each in outcomes}.items():
        before, after = ([names[label] for label in sorted(reply.given)] for reply in (outcome.before, outcome.after))
        if None not in {outcome.before.label, outcome.after.label} and (before != after or outcome.held):
            answer = [names[label] for label in sorted(answered[text])] if text in answered else None
            yield {"text": text, "labels": before, "would_be": after, "held": outcome.held, "answer": answer}


def _label_rates(replies: Sequence[Reply], names: Sequence[str]) -> Json:
    """For each label, the share of the `replies` that give it, and the share that reach each threshold."""
    scored = [reply.probs for reply in replies if reply.probs]
    return {
        name: share("value", sum(label in reply.given for reply in replies), len(replies))
        | {
            "by_threshold": {
                str(least): sum(probs[label] >= least for probs in scored) / len(scored)
                for least in (THRESHOLDS if scored else ())
            }
        }
        for label, name in enumerate(names)
    }


def _by_answers(reviewed: Sequence[_Outcome], truths: Sequence[frozenset[int]]) -> Json | None:
    """A text is mended if enforcing leaves fewer of its labels wrong, and broken if it leaves more."""
    if not reviewed:
        return None
    changes = [
        len(truth ^ {*each.after.given}) - len(truth ^ {*each.before.given})
        for each, truth in zip(reviewed, truths, strict=True)
    ]
    return {"texts": len(changes), "mended": sum(c < 0 for c in changes), "broken": sum(c > 0 for c in changes)}


def _verdict(answers: Json | None) -> tuple[str, str]:
    if answers is None:
        return CANNOT_TELL, "no_answers"
    if beyond_chance(answers["mended"], answers["broken"]):
        return BETTER, "by_answers"
    return (
        (WORSE, "by_answers") if beyond_chance(answers["broken"], answers["mended"]) else (CANNOT_TELL, "within_chance")
    )
