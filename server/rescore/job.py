"""One re-scoring job, from the surveyed input to the finished files."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.kinds import FileKind
from mc2f.common.outputs import check_free, publish, workspace
from mc2f.common.progress import progress, say
from mc2f.server.rescore.added_columns import AddedColumns, Score
from mc2f.server.rescore.changes import Changes
from mc2f.server.rescore.input_rows import Entry, Inputs, changed_input
from mc2f.server.rescore.scoring import Engine, code_version
from mc2f.tables.writing import Column, Output, Shape


@dataclass
class Summary:
    rows: int = 0
    scored_now: int = 0
    seconds: float = 0
    flagged: int = 0
    unlabelled: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)

    def count(self, score: Score) -> None:
        self.rows, self.flagged = self.rows + 1, self.flagged + bool(score.flagged)
        if score.error:
            self.errors[score.error] += 1
        else:
            self.labels.update(score.labels)
            self.unlabelled += not score.labels

    def lines(self) -> Iterator[str]:
        labels = [f"{label!r} {count:,}" for label, count in self.labels.most_common()]
        yield f"rows: {self.rows:,}"
        yield "labels: " + ", ".join(labels + [f"no label {self.unlabelled:,}"] * bool(self.unlabelled))
        yield f"flagged: {self.flagged:,} ({self.flagged / max(self.rows - self.errors.total(), 1):.1%})"
        yield f"errors: {self.errors.total():,}"
        yield from (f"  {count:,}: {reason}" for reason, count in self.errors.most_common(5))
        yield f"speed: {self.scored_now / max(self.seconds, 1e-9):,.0f} rows a second, over {self.scored_now:,} rows"


@dataclass(frozen=True)
class Job:
    """`options` is a hash of all that a score depends on besides the text and the model.

    With `changes`, the rows whose verdict has changed are also listed in a second file.
    """

    inputs: Inputs
    output: Output
    columns: AddedColumns
    options: str
    changes: Changes | None = None

    def __post_init__(self) -> None:
        self.output.check(self._shape(self.columns.types | (self.columns.previous_types if self.changes else {})))

    def run(self, engine: Engine, kind: FileKind, overwrite: bool) -> Summary:
        """Score what is left to score on `engine`, and write the output, which is of this `kind`.

        With `overwrite`, the job starts afresh and may replace an earlier output.
        """
        summary = Summary()
        with workspace(self.output.path, kind, overwrite=overwrite) as folder:
            scores = self._saved_scores(folder, overwrite)
            self._score(engine, scores, summary)
            drafts = folder / "drafts"
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            try:
                written = self._write(scores, summary, drafts)
                for path in written:
                    check_free(path, kind, overwrite=overwrite)
                for path, draft in reversed(written.items()):  # the main output comes last, and marks the end
                    publish(draft, path)
            finally:
                shutil.rmtree(drafts)
            scores.clear()
        return summary

    def _saved_scores(self, folder: Path, afresh: bool) -> Checkpoints:
        if (folder / "parts").exists():  # the first release kept its scores there
            say("An earlier version of mc2f began this run, so the rows that it scored are scored again.")
            shutil.rmtree(folder / "parts")
        job = {"input": self.inputs.digest, "model": self.columns.model.rpartition("@")[2], "options": self.options}
        return Checkpoints(folder, job, version=code_version(), discard_any=afresh)

    def _score(self, engine: Engine, saved: Checkpoints, summary: Summary) -> None:
        names: dict[int, str] = {}
        with progress("Scoring", self.inputs.shape.rows) as advance:

            def missing() -> Iterator[tuple[int, list[str]]]:
                for chunk in self.inputs.chunks():
                    if saved.has(name := chunk.name()):
                        advance(len(chunk.entries))
                    else:
                        names[chunk.first_row] = name
                        yield chunk.first_row, [entry.text for entry in chunk.entries]

            started = time.perf_counter()
            for first_row, scores, precision in engine(missing()):
                _check_precision(saved, precision)
                saved.save(names[first_row], scores, as_json=True)
                summary.scored_now += len(scores)
                advance(len(scores))
            summary.seconds = time.perf_counter() - started

    def _write(self, saved: Checkpoints, summary: Summary, drafts: Path) -> dict[Path, Path]:
        """Write the files in `drafts`, and give each one's draft."""
        rows, shape = self._rows(saved, summary), self._shape(self.columns.types)
        written = {self.output.path: self.output.write(rows, shape, drafts)}
        if self.changes:
            listing = replace(self.output, path=self.output.sibling("changes"))
            shape = self._shape(self.columns.types | self.columns.previous_types)
            written[listing.path] = listing.write(self._changed_rows(saved, self.changes), shape, drafts)
        return written

    def _joined(self, saved: Checkpoints, title: str) -> Iterator[tuple[Entry, Score]]:
        with progress(title, self.inputs.shape.rows) as advance:
            for chunk in self.inputs.chunks():
                if (scores := saved.load(chunk.name())) is None:
                    raise changed_input()
                for entry, score in zip(chunk.entries, scores, strict=True):
                    yield entry, Score(error=entry.problem) if entry.problem else Score(*score)
                advance(len(chunk.entries))

    def _rows(self, saved: Checkpoints, summary: Summary) -> Iterator[dict[str, Any]]:
        for entry, score in self._joined(saved, "Writing"):
            summary.count(score)
            yield entry.cells | self.columns.cells(score)

    def _changed_rows(self, saved: Checkpoints, changes: Changes) -> Iterator[dict[str, Any]]:
        for entry, score in self._joined(saved, "Comparing"):
            if earlier := changes.add(entry.text, score):
                yield entry.cells | self.columns.cells(score) | self.columns.previous_cells(*earlier)

    def _shape(self, added: Mapping[str, type]) -> Shape:
        shape = self.inputs.shape
        return replace(shape, columns=shape.columns | {name: Column({kind}) for name, kind in added.items()})


def _check_precision(saved: Checkpoints, precision: str) -> None:
    """The same command can run in another `precision` on another machine, and rounding moves some verdicts."""
    if (earlier := saved.load("precision")) is None:
        saved.save("precision", precision, as_json=True)
    elif earlier != precision:
        raise UserError(
            f"this job's earlier rows were scored in {earlier}, and the model now runs in {precision}; "
            f"pass --precision {earlier} to resume it, or --overwrite to start afresh"
        )
