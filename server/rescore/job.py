"""One re-scoring job, from the surveyed input to the finished files."""

import errno
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mc2f.common.errors import UserError
from mc2f.common.outputs import workspace
from mc2f.common.progress import progress
from mc2f.server.rescore.changes import PREVIOUS_TYPES, Previous
from mc2f.server.rescore.inputs import Entry, Inputs
from mc2f.server.rescore.parts import Parts
from mc2f.server.rescore.scoring import SCORE_TYPES, Engine, Score
from mc2f.tables.names import fold
from mc2f.tables.shape import Column, Shape
from mc2f.tables.writing import Output


@dataclass
class Summary:
    rows: int = 0
    scored_now: int = 0
    seconds: float = 0
    flagged: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)

    def count(self, score: Score) -> None:
        self.rows, self.flagged = self.rows + 1, self.flagged + bool(score.flagged)
        if score.predicted_label is None:
            self.errors[score.error or ""] += 1
        else:
            self.labels[score.predicted_label] += 1

    def lines(self) -> Iterator[str]:
        yield f"rows: {self.rows:,}"
        yield "labels: " + ", ".join(f"{label!r} {count:,}" for label, count in self.labels.most_common())
        yield f"flagged: {self.flagged:,} ({self.flagged / max(self.labels.total(), 1):.1%})"
        yield f"errors: {self.errors.total():,}"
        yield from (f"  {count:,}: {reason}" for reason, count in self.errors.most_common(5))
        yield f"speed: {self.scored_now / max(self.seconds, 1e-9):,.0f} rows a second, over {self.scored_now:,} rows"


def changes_path(out: Path) -> Path:
    """scored.csv.gz gives scored.changes.csv.gz."""
    ending = "".join(out.suffixes[-2:]) if out.suffix.lower() == ".gz" else out.suffix
    return out.with_name(f"{out.name.removesuffix(ending)}.changes{ending}")


@dataclass(frozen=True)
class Job:
    """`model` is the bundle's name and fingerprint, and `options` all else that a score depends on."""

    inputs: Inputs
    output: Output
    prefix: str
    model: str
    options: str
    previous: Previous | None = None

    def __post_init__(self) -> None:
        taken = {fold(name): name for name in self.inputs.shape.columns}
        for name in SCORE_TYPES | (PREVIOUS_TYPES if self.previous else {}):
            if clash := taken.get(fold(self.prefix + name)):
                raise UserError(
                    f"the input already has a column {clash!r}; rename the new ones with --prefix, as in --prefix new_"
                )
        self.output.check(self._shape(SCORE_TYPES))

    def run(self, engine: Engine, overwrite: bool) -> Summary:
        out, summary = self.output.path, Summary()
        job = {
            "the input": self.inputs.digest,
            "the bundle": self.model.rpartition("@")[2],
            "the options": self.options,
        }
        with _resumable(), workspace(out) as folder:
            parts = Parts(folder, job, discard_other=overwrite)
            self._score(engine, parts, summary)
            drafts = folder / "drafts"
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            try:
                written = self.output.write(self._rows(parts, summary), self._shape(SCORE_TYPES), drafts)
                if self.previous:
                    changes = replace(self.output, path=changes_path(out))
                    rows = self._changed_rows(parts, self.previous)
                    changes.write(rows, self._shape(SCORE_TYPES | PREVIOUS_TYPES), drafts).replace(changes.path)
                written.replace(out)
            finally:
                shutil.rmtree(drafts)
            parts.clear()
        return summary

    def _score(self, engine: Engine, parts: Parts, summary: Summary) -> None:
        with progress("Scoring", self.inputs.shape.rows) as advance:

            def missing() -> Iterator[tuple[int, list[str]]]:
                for number, entries in self.inputs.chunks():
                    if parts.has(number):
                        advance(len(entries))
                    else:
                        yield number, [entry.text for entry in entries]

            started = time.perf_counter()
            for number, scores in engine(missing()):
                parts.save(number, scores)
                summary.scored_now += len(scores)
                advance(len(scores))
            summary.seconds = time.perf_counter() - started

    def _joined(self, parts: Parts, title: str) -> Iterator[tuple[Entry, Score]]:
        with progress(title, self.inputs.shape.rows) as advance:
            for number, entries in self.inputs.chunks():
                if not parts.has(number) or len(scores := parts.load(number)) != len(entries):
                    raise _changed()
                for entry, score in zip(entries, scores, strict=True):
                    yield entry, score._replace(bundle=self.model, error=entry.problem or score.error)
                advance(len(entries))
        if self.inputs.touched():
            raise _changed()

    def _rows(self, parts: Parts, summary: Summary) -> Iterator[dict[str, Any]]:
        for entry, score in self._joined(parts, "Writing"):
            summary.count(score)
            yield entry.cells | self._prefixed(score._asdict())

    def _changed_rows(self, parts: Parts, previous: Previous) -> Iterator[dict[str, Any]]:
        for entry, score in self._joined(parts, "Comparing"):
            if earlier := previous.change(entry.text, score):
                yield entry.cells | self._prefixed(score._asdict() | dict(zip(PREVIOUS_TYPES, earlier, strict=True)))

    def _prefixed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {self.prefix + name: value for name, value in values.items()}

    def _shape(self, added: Mapping[str, type]) -> Shape:
        shape = self.inputs.shape
        return replace(
            shape, columns=shape.columns | self._prefixed({name: Column({kind}) for name, kind in added.items()})
        )


def _changed() -> UserError:
    return UserError("the input changed while it was being scored; let it settle, and run again with --overwrite")


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}:
            raise
        raise UserError("the disk is full; free some space, and the same command resumes") from None
