"""The scores so far, a file for each chunk, so that the same command resumes after a kill or a full disk."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.common.outputs import write_whole
from mc2f.common.progress import say
from mc2f.server.rescore.scoring import Score


class Parts:
    """`job` names all that the scores depend on; those of another job are never mixed in."""

    def __init__(self, folder: Path, job: Mapping[str, str], *, discard_other: bool) -> None:
        self._folder = folder / "parts"
        record = self._folder / "job.json"
        earlier = json.loads(record.read_bytes()) if record.exists() else None
        if earlier == job:
            say("Resuming the unfinished run.")
            return
        if earlier and not discard_other:
            changed = " and ".join(name for name in job if earlier.get(name) != job[name])
            raise UserError(f"{changed} changed since the run in {folder}; undo that, or start afresh with --overwrite")
        shutil.rmtree(self._folder, ignore_errors=True)
        write_whole(record, json.dumps(job))

    def has(self, number: int) -> bool:
        return self._path(number).exists()

    def save(self, number: int, scores: list[Score]) -> None:
        write_whole(self._path(number), json.dumps(scores))

    def load(self, number: int) -> list[Score]:
        return [Score(*score) for score in json.loads(self._path(number).read_bytes())]

    def clear(self) -> None:
        shutil.rmtree(self._folder)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.json"
